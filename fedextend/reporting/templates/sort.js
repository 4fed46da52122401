for (const table of document.querySelectorAll("table.sortable")) {
  const headings = [...table.tHead.rows[0].cells];
  const names = new Intl.Collator("en", { numeric: true });
  headings.forEach((heading, column) => {
    heading.addEventListener("click", () => {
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
