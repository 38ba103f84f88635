// Folds long tables, and filters and sorts the table of results.
document.documentElement.classList.add("loading");

class Rows {
  constructor(table) {
    this.body = table.tBodies[0];
    this.all = [...this.body.rows];
    this.chosen = this.all;
    this.limit = Number(table.dataset.shown ?? Infinity);
    this.button = document.createElement("button");
    this.button.addEventListener("click", () => this.show(this.limit + this.step()));
    table.after(this.button);
    this.show(this.limit);
  }

  step() {
    return Math.min(500, this.chosen.length - this.limit);
  }

  show(limit) {
    this.limit = limit;
    const shown = new Set(this.chosen.slice(0, limit));
    for (const row of this.all) row.hidden = !shown.has(row);
    const rest = this.chosen.length - shown.size;
    this.button.hidden = rest === 0;
    this.button.textContent =
      rest > this.step() ? `Show ${this.step()} more of ${rest}` : `Show the other ${rest}`;
  }

  // Keeps the rows that have every word, with the greatest `order` first.
  choose(words, order) {
    const text = (row) => `${row.cells[0].textContent} ${row.lastChild.textContent}`.toLowerCase();
    const value = (row) => Number(row.dataset[order] || -1e9);
    this.chosen = this.all.filter((row) => words.every((word) => text(row).includes(word)));
    this.chosen.sort((a, b) => value(b) - value(a));
    this.show(Math.min(this.limit, 550));
    for (const row of this.chosen) this.body.append(row);
  }
}

function controlResults(form, rows) {
  const { words, order } = form.elements;
  const apply = () => {
    rows.choose(words.value.toLowerCase().split(/\s+/).filter(Boolean), order.value);
    form.querySelector("output").value = `${rows.chosen.length} of ${rows.all.length}`;
  };
  // A link from a chart must reach its row, even one that is folded or filtered away.
  const reveal = (hash) => {
    const row = document.getElementById(hash.slice(1));
    if (row?.parentNode !== rows.body) return;
    if (!rows.chosen.includes(row)) {
      words.value = "";
      apply();
    }
    row.hidden = false;
    row.scrollIntoView();
  };
  form.hidden = false;
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("click", (event) => {
    reveal(event.target.closest("a")?.getAttribute("href") ?? "");
  });
  reveal(location.hash);
}

document.addEventListener("DOMContentLoaded", () => {
  for (const table of document.querySelectorAll("[data-shown]:not(.results)")) new Rows(table);
  const results = document.querySelector(".results");
  const rows = results && new Rows(results);
  document.documentElement.classList.remove("loading");
  if (rows) controlResults(document.querySelector(".controls"), rows);
});
