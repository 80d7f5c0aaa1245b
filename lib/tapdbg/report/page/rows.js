// The samples with the highest loss: a table of their cells, or their pictures.

function sourceOf({file, line}) {
  return line ? `${file}:${line}` : file;
}

function rowGallery({labels, rows}) {
  return html("div", {class: "gallery"}, rows.map(row => html("div", {},
    html("img", {src: row.png, alt: `Row ${row.row}`, title: sourceOf(row)}), html("b", {}, `row ${row.row}`),
    labels.map((label, i) => html("p", {}, html("span", {class: "verdict"}, label), ` ${row.values[i]}`)))));
}

function hardestRows(run, hardest) {
  const {split, by, step, columns, allColumns, labels, rows} = hardest;
  const command = commandOnRun(run, "rows", "--at", String(step), "--probe", split, "--by", by, "--top", String(rows.length));
  const shown = rows[0].png ? rowGallery(hardest)
    : table(["row", "source", ...labels, ...columns], rows.map(row => [row.row, sourceOf(row), ...row.values, ...row.cells]));
  const cut = !rows[0].png && columns.length < allColumns && `The first ${columns.length} of ${allColumns} columns.`;
  return html("article", {"data-role": "rows"}, html("h3", {}, split === "train" ? "Training" : "Validation"), shown,
              html("div", {class: "legend"}, html("code", {}, command), cut));
}
