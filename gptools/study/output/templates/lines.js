// Makes the table of lines from `name`, `columns` and `rows`. A column of text has no `digits`.
const escaped = (text) => text.replace(/[&<>"]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const byName = new Intl.Collator("en", { numeric: true }).compare;

function described({ title, digits }) {
  if (digits === null) {
    // The library also reads the text that it searches as HTML.
    const render = (value, use) => (use === "display" || use === "filter" ? escaped(value) : value);
    return { title: escaped(title), type: "string-utf8", render };
  }
  const format = new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }).format;
  const render = (value, use) => (use === "display" && value !== null ? format(value) : value);
  return { title: escaped(title), type: "num", searchable: false, defaultContent: "", render };
}

// A download has the rows that pass the filters, with their own values and not those shown.
const chosen = () => table.rows({ search: "applied", order: "applied" }).data().toArray();
const exporting = (cell) => ({
  customizeData(data) {
    data.body = chosen().map((row) => row.map((value) => cell(value ?? "")));
    data.headerStructure[0].forEach((heading, at) => (heading.title = cell(columns[at].title)));
  },
});
const noFormula = (value) => (typeof value === "string" && /^[=+\-@\t\r]/.test(value) ? `'${value}` : value);

// The library makes a number or a date of any text that looks like one, as a line called 1.10 does.
function keepNames(workbook) {
  const sheet = workbook.xl.worksheets["sheet1.xml"];
  const [, ...written] = sheet.querySelectorAll("row");
  const element = (tag) => sheet.createElementNS(sheet.documentElement.namespaceURI, tag);
  chosen().forEach((row, number) => {
    for (const cell of written[number].children) {
      const letters = [...cell.getAttribute("r").replace(/\d+/, "")];
      const value = row[letters.reduce((sum, letter) => 26 * sum + parseInt(letter, 36) - 9, 0) - 1];
      if (typeof value !== "string" || cell.getAttribute("t") === "inlineStr") continue;
      cell.setAttribute("t", "inlineStr");
      cell.removeAttribute("s");
      cell.replaceChildren(element("is"));
      cell.firstChild.appendChild(element("t")).textContent = value;
    }
  });
}

const download = { filename: `${name} candidates`, title: null };
const buttons = [
  { ...download, extend: "excelHtml5", text: "Download Excel", exportOptions: exporting((value) => value), customize: keepNames },
  { ...download, extend: "csvHtml5", text: "Download CSV", exportOptions: exporting(noFormula), bom: true },
];
const status = columns.findIndex(({ title }) => title === "Status");
const table = jQuery("#lines").DataTable({
  data: rows,
  columns: columns.map(described),
  order: [],
  autoWidth: false,
  pageLength: 15,
  lengthMenu: [15, 50, 200],
  layout: { topStart: "search", topEnd: { buttons }, bottomStart: ["info", "pageLength"], bottomEnd: "paging" },
  language: { entries: { _: "lines", 1: "line" }, search: "Search" },
  createdRow: (row, values) => row.cells[status]?.classList.toggle("new", values[status] === "new"),
});

columns.forEach(({ title, digits, filter }, at) => {
  if (!filter) return;
  const isText = digits === null;
  const control = document.createElement(isText ? "select" : "input");
  if (isText) {
    const values = [...new Set(rows.map((row) => row[at]))].filter(Boolean).sort(byName);
    control.append(new Option("all", ""));
    for (const value of values) control.append(new Option(value, value));
  } else {
    Object.assign(control, { type: "number", step: "any" });
  }
  control.name = title;
  control.addEventListener("input", () => {
    const { value } = control;
    const passes = (cell) => (isText ? cell === value : cell !== null && cell >= Number(value));
    table.search.fixed(title, value === "" ? null : (_, row) => passes(row[at])).draw();
  });
  const label = document.createElement("label");
  label.append(isText ? title : `${title} at least`, control);
  document.getElementById("filters").append(label);
});
document.getElementById("live").hidden = false;
