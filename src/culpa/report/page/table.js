// Sorts and filters the rows. Only one page of them is in the document at a time.
const PAGE_SIZE = 50;
const SEVERITY = ["unchecked", "measured", "pass", "suspect", "fail"];
const collator = new Intl.Collator("en", { numeric: true });
const byId = (id) => document.getElementById(id);

// For each kind of column: what a cell sorts by, and whether a first click puts the largest on top.
const SORTS = {
  position: { key: Number, descending: false },
  name: { key: (cell) => cell, descending: false },
  verdict: { key: (cell) => SEVERITY.indexOf(cell), descending: true },
  number: { key: (cell) => (/inf|nan/.test(cell) ? Infinity : parseFloat(cell)), descending: true },
};

function compare(a, b) {
  return typeof a === "string" ? collator.compare(a, b) : (a > b) - (a < b);
}

class Browser {
  constructor(data) {
    this.headers = [...byId("rows").tHead.rows[0].cells];
    this.rows = data.map(([position, verdict, cells]) => ({
      position,
      verdict,
      cells: [String(position + 1), ...cells],
      names: cells
        .filter((_, k) => this.headers[k + 1].matches(".name"))
        .join("\n")
        .toLowerCase(),
    }));
    for (const verdict of [...SEVERITY].reverse()) {
      const count = this.rows.filter((row) => row.verdict === verdict).length;
      if (count > 0) byId("verdicts").add(new Option(`${verdict} (${count})`, verdict));
    }
  }

  listen() {
    byId("filter").addEventListener("input", () => this.filter());
    byId("verdicts").addEventListener("change", () => this.filter());
    byId("previous").addEventListener("click", () => this.show(this.first - PAGE_SIZE));
    byId("next").addEventListener("click", () => this.show(this.first + PAGE_SIZE));
    for (const header of this.headers) header.addEventListener("click", () => this.sort(header));
    for (const strip of document.querySelectorAll("[data-row]"))
      strip.addEventListener("click", () => this.reveal(Number(strip.dataset.row)));
  }

  sort(header) {
    const sort = SORTS[Object.keys(SORTS).find((kind) => header.classList.contains(kind))];
    const descending = header.ariaSort ? header.ariaSort === "ascending" : sort.descending;
    for (const other of this.headers) other.ariaSort = null;
    header.ariaSort = descending ? "descending" : "ascending";

    // What was not measured comes last either way.
    const cell = (row) => row.cells[header.cellIndex];
    const measured = this.rows.filter(cell).map((row) => [sort.key(cell(row)), row]);
    measured.sort(([a], [b]) => (descending ? compare(b, a) : compare(a, b)));
    this.rows = [...measured.map(([, row]) => row), ...this.rows.filter((row) => !cell(row))];
    this.filter();
  }

  filter() {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    const verdict = byId("verdicts").value;
    this.matches = this.rows.filter(
      (row) =>
        (!verdict || row.verdict === verdict) && words.every((word) => row.names.includes(word)),
    );
    this.show(0);
  }

  reveal(position) {
    byId("filter").value = byId("verdicts").value = "";
    this.filter();
    const index = this.matches.findIndex((row) => row.position === position);
    this.show(index - (index % PAGE_SIZE));
    const line = byId("rows").tBodies[0].rows[index % PAGE_SIZE];
    line.classList.add("chosen");
    line.scrollIntoView({ block: "center" });
  }

  show(first) {
    const page = this.matches.slice(first, first + PAGE_SIZE);
    const end = first + page.length;
    this.first = first;
    byId("rows").tBodies[0].replaceChildren(...page.map((row) => this.line(row)));
    byId("range").value = end ? `${first + 1}\u2013${end} of ${this.matches.length}` : "no match";
    byId("previous").disabled = first === 0;
    byId("next").disabled = end === this.matches.length;
  }

  line(row) {
    const line = document.createElement("tr");
    line.dataset.verdict = row.verdict;
    row.cells.forEach((text, k) => {
      const cell = line.insertCell();
      cell.textContent = text;
      cell.className = this.headers[k].className;
      if (cell.matches(".verdict") && text) cell.classList.add(text);
    });
    return line;
  }
}

if (byId("row-data")) {
  const browser = new Browser(JSON.parse(byId("row-data").textContent));
  browser.listen();
  browser.filter();
  byId("browser").hidden = false;
}
