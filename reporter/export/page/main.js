const report = JSON.parse(byId("data").textContent);
let chart = null;

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  chart?.draw();
}
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => setTheme(prefersDark.matches);
byId("theme").onclick = () => setTheme(document.documentElement.dataset.theme === "light");
setTheme(prefersDark.matches);

document.title = `${report.program} - libstat`;
byId("command").textContent = byId("command").title = report.command;
byId("facts").textContent = report.facts.join("  ·  ");
byId("tiles").append(...report.tiles.map(([title, value, detail]) =>
    element("div", {className: "tile"}, element("span", {}, title), element("b", {}, value), element("span", {}, detail))));
byId("notes").append(...report.notes.map((note) => element("li", {}, note)));
byId("tables").append(...report.tables.map(tableSection));
byId("summary-text").textContent = report.summary;
byId("footer").textContent = report.footer;
byId("links").append(...[...document.querySelectorAll("section")].map(
    (section) => element("a", {href: `#${section.id}`}, section.querySelector("h2").textContent)));

if (report.rss.length > 1 || report.heap.length > 1) chart = new MemoryChart(report.rss, report.heap);
else byId("memory").querySelector(".plot").replaceWith(element("p", {className: "caption"}, "Too few samples to draw."));
new FlameGraph(report.flame);
