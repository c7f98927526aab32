// Tables sort by a heading, and on a phone each cell carries its heading.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const numeric = heading.classList.contains("number");
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const valueOf = (row) => (numeric ? row.cells[heading.cellIndex].dataset.value : row.cells[heading.cellIndex].textContent);
  const compare = numeric ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [valueOf(first), valueOf(second)];
    return (a === "") - (b === "") || sign * compare(a, b); // empty cells always come last
  });
  body.append(...rows);
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
}

for (const table of all(".sortable")) {
  const headings = table.tHead.rows[0].cells;
  for (const heading of headings) onPress(heading, () => sortBy(heading));
  for (const cell of table.querySelectorAll("td")) cell.dataset.heading = headings[cell.cellIndex].textContent;
}
