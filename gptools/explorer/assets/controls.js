// The controls, and the drawing of the open tab. Sliders keep their values from tab to tab.

const byId = (id) => document.getElementById(id);
const firstOptions = ({ choices }) => Object.entries(choices).map(([name, { options }]) => [name, options[0][0]]);

const start = structuredClone(parameters);
const values = {};
const choices = new Map(tabs.map((tab) => [tab, Object.fromEntries(firstOptions(tab))]));
let openTab;
let rows;

// Plotly's own sharing button would upload the plot.
const PLOT_OPTIONS = {
  displaylogo: false,
  displayModeBar: true,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d"],
};
const BASE_LAYOUT = {
  font: { family: "system-ui, sans-serif", size: 13, color: INK },
  margin: { l: 60, r: 16, t: 32, b: 48 },
  legend: { orientation: "h", x: 0, y: 0, yref: "container", yanchor: "bottom" },
  hovermode: "x",
  hoverlabel: { bgcolor: "white" },
};

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function setValue(name, value) {
  const parameter = parameters[name];
  values[name] = value + 0; // Turns -0 into 0: dividing by it would flip a limit.
  parameter.min = Math.min(parameter.min, value);
  parameter.max = Math.max(parameter.max, value);
}

function slider(name) {
  const parameter = parameters[name];
  const [lowest, highest] = parameter.limits;
  const power = parameter.count ? 3 : 1;
  const label = element("label", { htmlFor: name, innerHTML: `<b>${parameter.symbol}</b> ${parameter.meaning}` });
  const range = element("input", {
    type: "range",
    id: `${name}-slider`,
    min: 0,
    max: 1,
    step: parameter.count ? 0.002 : 0.01,
  });
  const box = element("input", { type: "number", id: name, step: "any", min: lowest, required: true });
  if (highest !== null) box.max = highest;
  range.ariaLabel = parameter.meaning;

  const placeThumb = () =>
    (range.value = ((values[name] - parameter.min) / (parameter.max - parameter.min)) ** (1 / power));
  const fillBox = () =>
    (range.ariaValueText = box.value = Number(values[name].toPrecision(values[name] < 1e3 ? 4 : 12)));
  range.oninput = () => {
    const value = parameter.min + range.valueAsNumber ** power * (parameter.max - parameter.min);
    const rounded = Number(value.toPrecision(3));
    setValue(name, parameter.count ? Math.round(rounded) : rounded);
    fillBox();
    box.ariaInvalid = false;
    draw();
  };
  box.oninput = () => {
    box.ariaInvalid = !box.validity.valid;
    if (box.validity.valid) {
      setValue(name, box.valueAsNumber);
      placeThumb();
    }
    draw();
  };
  placeThumb();
  fillBox();
  return element("div", { className: "slider" }, label, range, box);
}

function choice([name, { legend, options }]) {
  const chosen = choices.get(openTab);
  const buttons = options.map(([value, innerHTML]) => {
    const radio = element("input", { type: "radio", name, value, checked: chosen[name] === value });
    radio.onchange = () => {
      chosen[name] = value;
      draw();
    };
    return element("label", { title: parameters[value]?.meaning ?? "" }, radio, element("span", { innerHTML }));
  });
  return element("fieldset", {}, element("legend", {}, legend), ...buttons);
}

function refusal() {
  const name = document.querySelector('[aria-invalid="true"]')?.id;
  if (!name) return "";
  const {
    meaning,
    limits: [lowest, highest],
  } = parameters[name];
  const span = highest === null ? `of at least ${lowest}` : `from ${lowest} to ${highest}`;
  return `${capital(meaning)}: enter a number ${span}. The plot still uses ${values[name]}.`;
}

function table([header, ...body]) {
  const row = (tag) => (cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, element("thead", {}, row("th")(header)), element("tbody", {}, ...body.map(row("td"))));
}

function draw() {
  const chosen = choices.get(openTab);
  const view = openTab.view(values, chosen);
  rows = view.rows;
  byId("answer").innerHTML = view.answer;
  byId("warning").textContent = refusal() || view.warning || "";
  byId("table").replaceChildren(view.table ? table(view.table) : "");
  // Zoom and rotation outlast a slider's move, but not a change of axes.
  const uirevision = JSON.stringify([openTab.name, chosen]);
  const { clientWidth: width, clientHeight: height } = byId("plot");
  const layout = { ...structuredClone(BASE_LAYOUT), ...view.layout, uirevision, width, height };
  const toImageButtonOptions = { filename: openTab.name, scale: 2 };
  Plotly.react("plot", view.traces, layout, { ...PLOT_OPTIONS, toImageButtonOptions });
}

function openAt(tab) {
  openTab = tab;
  for (const button of byId("tabs").children) button.ariaSelected = button.id === `tab-${tab.name}`;
  for (const note of byId("notes").children) note.hidden = note.dataset.tab !== tab.name;
  byId("choices").replaceChildren(...Object.entries(tab.choices).map(choice));
  byId("sliders").replaceChildren(...tab.sliders.map(slider));
  byId("summary").textContent = tab.summary;
  byId("plot").classList.toggle("tall", Boolean(tab.tall));
  const links = tab.sources.map(([text, href]) => element("a", { href, target: "_blank", rel: "noopener" }, text));
  byId("sources").replaceChildren("Source: ", ...links.flatMap((link) => ["; ", link]).slice(1));
  draw();
}

function restore() {
  Object.assign(parameters, structuredClone(start));
  for (const [name, { value }] of Object.entries(parameters)) setValue(name, value);
  openAt(openTab ?? tabs[0]);
}

function download() {
  const text = rows.map((row) => `${row.join(",")}\n`).join("");
  element("a", { href: `data:text/csv,${encodeURIComponent(text)}`, download: `${openTab.name}.csv` }).click();
}

for (const tab of tabs) {
  byId("tabs").append(element("button", { id: `tab-${tab.name}`, role: "tab", onclick: () => openAt(tab) }, tab.label));
}
byId("controls").onsubmit = (event) => event.preventDefault();
byId("restore").onclick = restore;
byId("download").onclick = download;
restore();

// A notebook may show its output late or in a pane of any width, and its frame should fit the page.
new ResizeObserver(() =>
  requestAnimationFrame(() => {
    if (!document.body.offsetWidth) return;
    if (byId("plot").layout.width !== byId("plot").clientWidth) draw();
    if (window.frameElement) window.frameElement.style.height = `${document.body.offsetHeight + 2}px`;
  }),
).observe(document.body);
