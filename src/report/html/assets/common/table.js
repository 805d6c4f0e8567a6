// A column is { name, value(row), text(row), class }. It is sorted by `value`, and shows `text` or else `value`.

function cellsOf(columns, row) {
  return columns.map((column) => {
    const content = (column.text ?? column.value)(row);
    if (!column.class?.includes("cut")) return html("td", { class: column.class }, content);
    return html("td", { class: column.class, title: content }, html("bdi", { dir: "ltr" }, content));
  });
}

function plainTable(columns, rows, rowAttributes = () => null) {
  const headings = columns.map((column) => html("th", { class: column.class, scope: "col" }, column.name));
  const body = rows.map((row) => html("tr", rowAttributes(row), cellsOf(columns, row)));
  const table = html("table", null, html("thead", null, html("tr", null, headings)), html("tbody", null, body));
  return html("div", { class: "scrolls" }, table);
}

// Shows a page of rows at a time. With `open`, a row opens to show what that returns.
class SortableTable {
  constructor(columns, rows, { pageSize = 20, open = null, isFlagged = () => false } = {}) {
    Object.assign(this, { columns, pageSize, open, isFlagged, order: null });
    this.headings = columns.map((column, i) =>
      html("th", { class: column.class, scope: "col" }, button(column.name, () => this.sortBy(i), { class: "plain" })),
    );
    this.body = html("tbody");
    this.position = html("span", { class: "note", "aria-live": "polite" });
    this.back = button("Previous", () => this.showFrom(this.first - pageSize));
    this.forth = button("Next", () => this.showFrom(this.first + pageSize));
    const table = html("table", null, html("thead", null, html("tr", null, this.headings)), this.body);
    this.element = html("div", null,
      html("div", { class: "scrolls" }, table),
      html("div", { class: "toolbar" }, this.back, this.forth, this.position));
    this.setRows(rows);
  }

  setRows(rows) {
    this.rows = this.order ? rows.toSorted((a, b) => this.compare(a, b)) : rows;
    this.showFrom(0);
  }

  // Numbers begin with the highest. Empty cells come last either way.
  sortBy(index) {
    const column = this.columns[index];
    const sign = this.order?.column === column ? -this.order.sign : column.class?.includes("number") ? -1 : 1;
    this.order = { column, sign };
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[index].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    this.setRows(this.rows);
  }

  compare(first, second) {
    const [a, b] = [this.order.column.value(first) ?? "", this.order.column.value(second) ?? ""];
    if (a === "" || b === "") return (a === "") - (b === "");
    return this.order.sign * ((a > b) - (a < b));
  }

  reveal(row) {
    const index = this.rows.indexOf(row);
    if (index >= 0) this.showFrom(index - (index % this.pageSize));
  }

  showFrom(first) {
    const shown = this.rows.slice(first, first + this.pageSize);
    const end = first + shown.length;
    this.first = first;
    refill(this.body, shown.map((row) => this.rowElement(row)));
    this.back.disabled = first === 0;
    this.forth.disabled = end === this.rows.length;
    this.position.textContent = end === 0
      ? "Nothing matches."
      : `${formatCount(first + 1)} to ${formatCount(end)} of ${formatCount(this.rows.length)}`;
  }

  rowElement(row) {
    const cells = cellsOf(this.columns, row);
    const element = html("tr", { class: this.isFlagged(row) ? "flagged" : null }, cells);
    if (!this.open) return element;
    const opener = button([...cells[0].childNodes], null, { class: "plain link", "aria-expanded": false });
    cells[0].append(opener);
    element.classList.add("opens");
    element.addEventListener("click", () => {
      const opens = opener.ariaExpanded === "false";
      opener.ariaExpanded = opens;
      if (opens) element.after(html("tr", { class: "opened" }, html("td", { colspan: cells.length }, this.open(row))));
      else element.nextSibling.remove();
    });
    return element;
  }
}
