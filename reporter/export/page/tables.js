// A table is {columns: [[title, kind]], rows}. A cell is text, or [from, to] within 0 to 1 for a bar.

const ROWS_AT_A_TIME = 200;

function tableCell(value, kind) {
  if (kind !== "span") return element("td", {className: kind, title: kind === "name" ? value : ""}, value);
  const track = element("div", {className: "track"});
  if (value) track.append(element("i", {style: `left:${100 * value[0]}%;width:${100 * (value[1] - value[0])}%`}));
  return element("td", {className: kind}, track);
}

function tableElements({columns, rows}) {
  const head = element("tr", {}, ...columns.map(([title, kind]) => element("th", {className: kind}, title)));
  const body = element("tbody");
  const more = element("button", {type: "button"});
  more.onclick = () => {
    const shown = body.rows.length;
    for (const row of rows.slice(shown, shown + Math.max(ROWS_AT_A_TIME, shown))) {
      body.append(element("tr", {}, ...row.map((value, i) => tableCell(value, columns[i][1]))));
    }
    more.hidden = body.rows.length === rows.length;
    more.textContent = `Show more (${(rows.length - body.rows.length).toLocaleString("en")} left)`;
  };
  more.onclick();
  return [element("div", {className: "rows"}, element("table", {}, element("thead", {}, head), body)), more];
}

function tableSection(table) {
  const bar = element("div", {className: "bar"}, element("h2", {}, table.title), element("p", {}, table.caption));
  return element("section", {id: table.title.toLowerCase()}, bar, ...(table.rows.length ? tableElements(table) : []));
}
