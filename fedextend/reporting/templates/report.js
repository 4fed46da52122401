const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function pressable(element, act) {
  element.tabIndex = 0;
  element.setAttribute("role", "button");
  element.addEventListener("click", act);
  element.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      act();
    }
  });
}

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const names = new Intl.Collator("en", { numeric: true });
  headings.forEach((heading, column) => {
    pressable(heading.firstElementChild, () => {
      const sign = heading.ariaSort === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.ariaSort = sign > 0 ? "ascending" : "descending";
      const compare = (a, b) => {
        if (!heading.classList.contains("number") && !a.dataset.value) {
          return sign * names.compare(a.textContent, b.textContent);
        }
        const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
        // Empty cells go last either way.
        return isNaN(x) - isNaN(y) || sign * (x - y) || 0;
      };
      const body = table.tBodies[0];
      body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
    });
  });
}

const [whole, frame, focus, search, least] = ["whole", "frame", "focus", "find", "least"].map(byId);
const variables = all("#variables option");
const edgeRows = all("#edge-table tbody tr");
const MOST_MATCHES = 12;
let chosen = null;

function buttonFor(number) {
  const button = Object.assign(document.createElement("button"), { type: "button", textContent: variables[number].value });
  button.addEventListener("click", () => choose(String(number), true));
  return button;
}

// The chosen variable's neighbours on three sides, each with the line and the name of its group.
function drawFocus(rows) {
  focus.firstElementChild.textContent = variables[chosen].value;
  for (const list of all("ul", focus)) list.replaceChildren();
  for (const row of rows) {
    const edge = row.dataset;
    const line = document.querySelector(`#legend .edge.${edge.group}`).parentNode.cloneNode(true);
    line.firstElementChild.removeAttribute("marker-end");
    const group = Object.assign(document.createElement("span"), { className: "note", textContent: row.cells[3].textContent });
    const item = document.createElement("li");
    item.append(buttonFor(edge.a === chosen ? edge.b : edge.a), " ", line, " ", group);
    byId(`side-${edge.open ? "open" : edge.a === chosen ? "effects" : "causes"}`).append(item);
  }
}

// All is read from the controls, since a browser restores those when the reader comes back.
function show() {
  const groups = all("#filter :checked").map((box) => box.value);
  const floor = Number(least?.value ?? 0) / 100;
  if (least) byId("least-shown").textContent = `${least.value}%`;
  const isWanted = (edge) => groups.includes(edge.group) && !(Number(edge.probability) < floor);
  for (const path of all("path.edge", whole)) path.classList.toggle("off", !isWanted(path.dataset));
  for (const row of edgeRows) {
    row.hidden = !isWanted(row.dataset) || (chosen !== null && ![row.dataset.a, row.dataset.b].includes(chosen));
  }
  const shown = edgeRows.filter((row) => !row.hidden);
  frame.hidden = byId("zoom").hidden = chosen !== null;
  focus.hidden = byId("clear").hidden = chosen === null;
  byId("matches").hidden = true;
  if (chosen !== null) drawFocus(shown);
  const around = chosen === null ? "" : `, those of ${variables[chosen].value}`;
  const filtered = shown.length < edgeRows.length || around ? `Showing ${shown.length} of ${edgeRows.length} edges${around}.` : "";
  for (const line of all(".showing")) line.textContent = filtered;
}

function choose(number, byButton) {
  const last = chosen;
  chosen = number;
  if (byButton) search.value = chosen === null ? "" : variables[chosen].value;
  show();
  // The element that had the keyboard is gone.
  if (byButton) (chosen === null ? whole.querySelector(`[data-node="${last}"]`) : focus.firstElementChild)?.focus();
}

// The point in the middle of the frame stays there. A factor of zero fits the whole graph.
function zoom(factor) {
  const [width, height] = ["width", "height"].map((side) => Number(whole.getAttribute(side)));
  const [before, view] = [whole.getBoundingClientRect(), frame.getBoundingClientRect()];
  const across = (view.left + frame.clientWidth / 2 - before.left) / before.width;
  const down = (view.top + frame.clientHeight / 2 - before.top) / before.height;
  const fitted = Math.min(view.width / width, parseFloat(getComputedStyle(frame).maxHeight) / height, 1.5);
  const scale = factor ? Math.min(Math.max((factor * before.width) / width, fitted / 4), 4) : fitted;
  whole.style.width = `${Math.floor(scale * width)}px`;
  const after = whole.getBoundingClientRect();
  frame.scrollTo(across * after.width - frame.clientWidth / 2, down * after.height - frame.clientHeight / 2);
}

function find() {
  const typed = search.value.trim().toLowerCase();
  const names = (option) => [option.value, option.dataset.name].map((name) => name.toLowerCase());
  const exact = variables.filter((option) => names(option).includes(typed));
  const found = exact.length ? exact : variables.filter((option) => names(option).some((name) => name.includes(typed)));
  choose(typed && found.length === 1 ? String(variables.indexOf(found[0])) : null, false);
  if (!typed || found.length === 1) return;
  byId("showing").textContent = found.length ? `${found.length} variables match. Choose one, or type more.` : "No variable has that name.";
  byId("matches").replaceChildren(...found.slice(0, MOST_MATCHES).map((option) => buttonFor(variables.indexOf(option))));
  byId("matches").hidden = !found.length;
}

all("table.sortable").forEach(makeSortable);
for (const node of all(".node", whole)) pressable(node, () => choose(node.dataset.node, true));
for (const part of all(".needs-script")) part.hidden = false;
search.addEventListener("input", find);
byId("clear").addEventListener("click", () => choose(null, true));
byId("graph").addEventListener("keydown", (event) => event.key === "Escape" && chosen !== null && choose(null, true));
for (const button of all("[data-zoom]")) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
for (const control of all("#filter input, #least")) control.addEventListener("input", show);
// The controls are restored just after this event.
addEventListener("pageshow", () => setTimeout(find));
addEventListener("beforeprint", () => all("details:not(.analyst)").forEach((part) => (part.open = true)));
