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
        if (!heading.classList.contains("number")) {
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

const [whole, focus, search] = ["whole", "focus", "find"].map(byId);
const variables = all("#variables option");
const edgeRows = all("#edge-table tbody tr");
const view = { chosen: null, least: 0, zoom: null };

function add(parent, tag, attributes, text) {
  const element = document.createElementNS(whole.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text) element.textContent = text;
  return parent.appendChild(element);
}

// The chosen variable in the middle, its effects on the right, and its other neighbours on the left.
function drawFocus(edges) {
  focus.replaceChildren();
  const isEffect = (edge) => edge.a === view.chosen && edge.end === "arrow" && edge.start !== "arrow";
  const sides = [edges.filter((edge) => !isEffect(edge)), edges.filter(isEffect)];
  const other = (edge) => (edge.a === view.chosen ? edge.b : edge.a);
  const [step, gap] = [32, innerWidth < 640 ? 36 : 90];
  const height = step * Math.max(1, sides[0].length, sides[1].length) + 16;
  let x = 8;
  const column = (numbers, tall) => {
    const nodes = numbers.map((number, place) => {
      const y = height / 2 + step * (place - (numbers.length - 1) / 2);
      const node = add(focus, "g", { class: `node ${variables[number].className}`, "data-node": number });
      const box = add(node, "rect", { x, y: y - tall / 2, height: tall, rx: 4 });
      const text = add(node, "text", { y }, variables[number].value);
      pressable(node, () => choose(number, true));
      return { box, text, y };
    });
    const width = Math.max(0, ...nodes.map((node) => node.text.getComputedTextLength() + 16));
    for (const node of nodes) {
      node.box.setAttribute("width", width);
      node.text.setAttribute("x", x + width / 2);
    }
    const placed = { nodes, left: x, right: x + width };
    x += width && width + gap;
    return placed;
  };
  const tall = Math.max(24, 9 * Math.max(sides[0].length, sides[1].length));
  const columns = [column(sides[0].map(other), 24), column([view.chosen], tall), column(sides[1].map(other), 24)];
  columns[1].nodes[0].box.parentNode.classList.add("picked");
  sides.forEach((own, side) => own.forEach((edge, place) => {
    const port = height / 2 + tall * ((place + 0.5) / own.length - 0.5);
    const near = [side ? columns[1].right : columns[1].left, port];
    const far = [side ? columns[2].left : columns[0].right, columns[2 * side].nodes[place].y];
    const [[x1, y1], [x2, y2]] = edge.a === view.chosen ? [near, far] : [far, near];
    const [middle, run] = [(x1 + x2) / 2, 9 * Math.sign(x2 - x1)];
    const d = `M${x1} ${y1}h${run}C${middle} ${y1} ${middle} ${y2} ${x2 - run} ${y2}h${run}`;
    const path = add(focus, "path", { d, class: `edge ${edge.style}`, opacity: edge.opacity, "stroke-width": edge.width });
    for (const end of ["start", "end"]) {
      if (edge[end]) path.setAttribute(`marker-${end}`, `url(#${edge[end]}-${edge.style})`);
    }
  }));
  const width = x - gap + 8;
  for (const [name, value] of Object.entries({ viewBox: `0 0 ${width} ${height}`, width, height })) {
    focus.setAttribute(name, value);
  }
}

function show() {
  const isChosen = view.chosen !== null;
  const isLikely = (own) => !(Number(own.probability) < view.least);
  for (const path of all("path.edge", whole)) path.classList.toggle("off", !isLikely(path.dataset));
  for (const row of edgeRows) {
    row.hidden = !isLikely(row.dataset) || (isChosen && ![row.dataset.a, row.dataset.b].includes(view.chosen));
  }
  const shown = edgeRows.filter((row) => !row.hidden);
  whole.classList.toggle("off", isChosen);
  focus.classList.toggle("off", !isChosen);
  if (isChosen) drawFocus(shown.map((row) => row.dataset));
  for (const picture of [whole, focus]) {
    picture.style.width = view.zoom ? `${view.zoom * picture.getAttribute("width")}px` : "";
    picture.style.maxWidth = view.zoom ? "none" : "";
  }
  byId("clear").hidden = !isChosen;
  const around = isChosen ? `, those of ${variables[view.chosen].value}` : "";
  const filtered = isChosen || view.least ? `Showing ${shown.length} of ${edgeRows.length} edges${around}.` : "";
  for (const line of all(".showing")) line.textContent = filtered;
}

function choose(number, fromPicture) {
  const last = view.chosen;
  view.chosen = number === last && fromPicture ? null : number;
  view.zoom = null;
  if (fromPicture) search.value = view.chosen === null ? "" : variables[number].value;
  show();
  // The element that had the keyboard is gone.
  const target = view.chosen === null ? whole.querySelector(`[data-node="${last}"]`) : focus.querySelector(".picked");
  if (fromPicture) target?.focus({ preventScroll: view.chosen !== null });
  if (fromPicture && view.chosen !== null) focus.scrollIntoView({ block: "nearest" });
}

function zoom(factor) {
  const picture = view.chosen === null ? whole : focus;
  const natural = picture.getAttribute("width");
  const wanted = factor ? (factor * picture.getBoundingClientRect().width) / natural : picture.parentNode.clientWidth / natural;
  view.zoom = Math.min(Math.max(wanted, 0.02), factor ? 4 : 1.5);
  show();
}

function find() {
  const typed = search.value.trim().toLowerCase();
  const names = (own) => [own.value, own.dataset.name].map((name) => name.toLowerCase());
  const exact = variables.filter((own) => names(own).includes(typed));
  const found = exact.length ? exact : variables.filter((own) => names(own).some((name) => name.includes(typed)));
  choose(typed && (exact.length || found.length === 1) ? String(variables.indexOf(found[0])) : null, false);
  if (typed && !found.length) byId("showing").textContent = "No variable has that name.";
}

all("table.sortable").forEach(makeSortable);
for (const node of all(".node", whole)) pressable(node, () => choose(node.dataset.node, true));
for (const own of all(".needs-script")) own.hidden = false;
search.addEventListener("input", find);
byId("clear").addEventListener("click", () => choose(view.chosen, true));
byId("graph").addEventListener("keydown", (event) => event.key === "Escape" && view.chosen !== null && choose(view.chosen, true));
for (const button of all("[data-zoom]")) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
byId("least")?.addEventListener("input", (event) => {
  view.least = event.target.value / 100;
  byId("least-shown").textContent = `${event.target.value}%`;
  show();
});
addEventListener("beforeprint", () => all("details").forEach((own) => (own.open = true)));
