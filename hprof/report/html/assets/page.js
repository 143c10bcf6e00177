"use strict";
// What every page has. Text from the program is only ever set through textContent.

const byId = (id) => document.getElementById(id);
const chartData = JSON.parse(byId("chart-data").textContent);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const systemDark = matchMedia("(prefers-color-scheme: dark)");

// As formatting.py has it, so that a size reads the same in a chart as in the text.
function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let unit = 0;
  for (; bytes >= 1023.5 && unit < units.length - 1; unit++) bytes /= 1024;
  const digits = unit && bytes < 9.95 ? 1 : 0;
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven" };
  return `${bytes.toLocaleString("en", { ...style, useGrouping: false })} ${units[unit]}`;
}

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return `${share.toFixed(share < 10 ? 1 : 0)}%`;
}

// Calls `draw` now, and again whenever the element's width or the theme changes.
function keepDrawn(element, draw) {
  let width = element.offsetWidth;
  draw();
  addEventListener("resize", () => {
    if (element.offsetWidth !== width) draw();
    width = element.offsetWidth;
  });
  document.addEventListener("themechange", draw);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  document.dispatchEvent(new Event("themechange"));
}

byId("theme").addEventListener("click", () => setTheme(document.documentElement.dataset.theme !== "dark"));
systemDark.addEventListener("change", () => setTheme(systemDark.matches));
setTheme(systemDark.matches);

for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "descending" ? 1 : -1;
    const value = (row) => Number(row.cells[heading.cellIndex].dataset.value);
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    body.append(...[...body.rows].sort((a, b) => sign * (value(a) - value(b))));
  });
}

for (const field of document.querySelectorAll("input.filter")) {
  field.addEventListener("input", () => {
    const wanted = field.value.trim().toLowerCase();
    for (const row of field.closest("section").querySelector("tbody").rows) {
      const name = row.cells[0].querySelector("summary") ?? row.cells[0];
      row.hidden = !name.textContent.toLowerCase().includes(wanted);
    }
  });
}
