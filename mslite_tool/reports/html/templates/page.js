"use strict";
// Sorting and filtering. The page is complete without them.
const FILTERED_FROM = 10; // rows

function keyOf(cell) {
  return "key" in cell.dataset ? Number(cell.dataset.key.replace("inf", "Infinity")) : cell.textContent;
}

function sortBy(table, header) {
  const sign = header.ariaSort ? (header.ariaSort === "ascending" ? -1 : 1) : header.matches(".number") ? -1 : 1;
  const words = new Intl.Collator("en", { numeric: true });
  const keyed = [...table.tBodies[0].rows].map((row) => [keyOf(row.cells[header.cellIndex]), row]);
  const isBlank = (key) => key === "" || Number.isNaN(key);
  keyed.sort(([a], [b]) => {
    if (isBlank(a) || isBlank(b)) return isBlank(a) - isBlank(b);
    return sign * (typeof a === "number" ? (a > b) - (a < b) : words.compare(a, b));
  });
  for (const each of header.parentElement.cells) each.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  for (const [, row] of keyed) table.tBodies[0].append(row);
}

function addFilter(box, rows) {
  const field = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter" });
  const count = document.createElement("output");
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  field.ariaLabel = "Filter the table";
  field.addEventListener("input", () => {
    const words = field.value.toLowerCase().split(/\s+/);
    rows.forEach((row, index) => (row.hidden = !words.every((word) => texts[index].includes(word))));
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
  box.prepend(field, count);
}

for (const box of document.querySelectorAll(".sortable")) {
  const table = box.querySelector("table");
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    header.addEventListener("click", () => sortBy(table, header));
  }
  if (table.tBodies[0].rows.length >= FILTERED_FROM) addFilter(box, [...table.tBodies[0].rows]);
}
