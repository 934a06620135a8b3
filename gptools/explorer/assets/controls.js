// The controls, and the drawing of the open tab. Sliders keep their values from tab to tab.

const byId = (id) => document.getElementById(id);
const firstOptions = ({ choices }) =>
  Object.entries(choices).map(([name, { options }]) => [name, description.opening[name] ?? options[0][0]]);

const CHOICES = [...new Set(tabs.flatMap((tab) => Object.keys(tab.choices)))];
const ZOOMS = { xrange: 2, yrange: 2, eye: 3 }; // How many numbers each holds
const start = structuredClone(parameters);
const warning = byId("warning");
const values = {};
const choices = new Map(tabs.map((tab) => [tab, Object.fromEntries(firstOptions(tab))]));
let openTab;
let view;
let zoom = {};

// Plotly's own sharing button would upload the plot.
const PLOT_OPTIONS = {
  displaylogo: false,
  displayModeBar: true,
  showSendToCloud: false,
  modeBarButtonsToRemove: ["select2d", "lasso2d", "toImage"],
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
  const box = element("input", { type: "number", id: name, min: Math.min(lowest, 0), max: highest });
  const row = element("div", { className: "slider" }, label, range, box);
  range.ariaLabel = parameter.meaning;

  const placeThumb = () =>
    (range.value = ((values[name] - parameter.min) / (parameter.max - parameter.min)) ** (1 / power));
  // The arrow keys move a count by its second digit.
  const setStep = () =>
    (box.step = parameter.count ? 10 ** Math.floor(Math.log10(Math.max(values[name], 10)) - 1) : 0.01);
  const fillBox = () =>
    (range.ariaValueText = box.value = Number(values[name].toPrecision(values[name] < 1e3 ? 4 : 12)));
  range.oninput = () => {
    const value = parameter.min + range.valueAsNumber ** power * (parameter.max - parameter.min);
    const rounded = Number(value.toPrecision(3));
    setValue(name, parameter.count ? Math.round(rounded) : rounded);
    fillBox();
    setStep();
    box.ariaInvalid = false;
    draw(row);
  };
  range.onchange = remember; // Not during a drag: browsers limit how often an address may change.
  box.oninput = () => {
    const valid = allowed(name, box.valueAsNumber);
    box.ariaInvalid = !valid;
    if (valid) {
      setValue(name, box.valueAsNumber);
      placeThumb();
      setStep();
      remember();
    }
    draw(row);
  };
  placeThumb();
  fillBox();
  setStep();
  return row;
}

function choice([name, { legend, options }]) {
  const chosen = choices.get(openTab);
  const buttons = options.map(([value, innerHTML]) => {
    const radio = element("input", { type: "radio", name, value, checked: chosen[name] === value });
    radio.onchange = () => {
      chosen[name] = value;
      zoom = {};
      remember();
      draw();
    };
    return element("label", { title: parameters[value]?.meaning ?? "" }, radio, element("span", { innerHTML }));
  });
  return element("fieldset", {}, element("legend", {}, legend), ...buttons);
}

/** A message stands under the box that was refused, or else the slider that was moved: there it is on screen. */
function warn(text, moved) {
  const refused = moved?.querySelector('[aria-invalid="true"]') ?? document.querySelector('[aria-invalid="true"]');
  if (refused) {
    const { meaning, limits } = parameters[refused.id];
    const span = limits.map(whole).join(" to ");
    text = `${capital(meaning)}: enter a number from ${span}. The plot still uses ${values[refused.id]}.`;
  }
  const row = refused?.parentElement ?? moved;
  if (row) row.append(warning);
  else byId("summary").after(warning);
  warning.textContent = text ?? "";
  if (refused && refused === document.activeElement) warning.scrollIntoView({ block: "nearest" });
}

function table([header, ...body]) {
  const row = (tag) => (cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, element("thead", {}, row("th")(header)), element("tbody", {}, ...body.map(row("td"))));
}

/** The open tab's sliders that hold for the whole plot. */
const assumed = () => openTab.sliders.filter((name) => ![...view.rows[0], ...(view.unused ?? [])].includes(name));
const stated = (name) => `${parameters[name].symbol} = ${Number(values[name].toPrecision(6))}`;
const quantity = () => view.quantity ?? scales[choices.get(openTab).scale ?? openTab.scale];

function draw(moved) {
  const chosen = choices.get(openTab);
  const { clientWidth: width, clientHeight: height } = byId("plot");
  view = openTab.view(values, chosen, width || 700);
  byId("answer").innerHTML = view.answer;
  byId("assumptions").innerHTML = `With ${openTab.sliders.map(stated).join(", ")}.`;
  byId("table").replaceChildren(view.table ? table(view.table) : "");
  warn(view.warning, moved);
  // Hidden curves outlast a slider's move, but not a change of axes.
  const uirevision = JSON.stringify([openTab.name, chosen]);
  const layout = { ...structuredClone(BASE_LAYOUT), ...view.layout, uirevision, width, height };
  if (width < 450) layout.font.size = 11;
  if (layout.scene && zoom.eye) layout.scene.camera.eye = { x: zoom.eye[0], y: zoom.eye[1], z: zoom.eye[2] };
  for (const side of "xy") {
    if (!layout.scene && zoom[`${side}range`]) layout[`${side}axis`].range = [...zoom[`${side}range`]];
  }
  Plotly.react("plot", view.traces, layout, PLOT_OPTIONS);
}

function zoomed(change) {
  const ends = (side) => [0, 1].map((end) => change[`${side}axis.range[${end}]`]);
  const eye = change["scene.camera"]?.eye;
  if (eye) zoom.eye = [eye.x, eye.y, eye.z];
  for (const side of "xy") {
    if (`${side}axis.autorange` in change || `${side}axis.range` in change) delete zoom[`${side}range`];
    else if (ends(side).every(Number.isFinite)) zoom[`${side}range`] = ends(side);
  }
  remember();
}

function openAt(tab) {
  openTab = tab;
  for (const button of byId("tabs").children) button.ariaSelected = button.id === `tab-${tab.name}`;
  for (const note of byId("notes").children) note.hidden = note.dataset.tab !== tab.name;
  byId("choices").replaceChildren(...Object.entries(tab.choices).map(choice));
  byId("sliders").replaceChildren(...tab.sliders.map(slider));
  byId("guidance").hidden = !tab.sliders.some((name) => name.startsWith("me"));
  byId("summary").textContent = tab.summary;
  byId("plot").classList.toggle("tall", Boolean(tab.tall));
  const links = tab.sources.map(([text, href]) => element("a", { href, target: "_blank", rel: "noopener" }, text));
  byId("sources").replaceChildren("Source: ", ...links.flatMap((link) => ["; ", link]).slice(1));
  draw();
}

function resetValues() {
  Object.assign(parameters, structuredClone(start));
  for (const [name, { value }] of Object.entries(parameters)) setValue(name, value);
}

function turnTo(tab) {
  zoom = {};
  openAt(tab);
  remember();
}

function remember() {
  const entries = (names, value) => Object.fromEntries(names.map((name) => [name, value(name)]));
  writeAddress({
    tab: openTab.name,
    ...entries(CHOICES, (name) => choices.get(openTab)[name]),
    ...entries(Object.keys(values), (name) => (values[name] === start[name].value ? undefined : values[name])),
    ...entries(Object.keys(ZOOMS), (name) => zoom[name]?.map((number) => Number(number.toPrecision(6))).join("_")),
  });
}

/** Open the view that the address holds. Only known names and possible numbers are taken from it. */
function recall() {
  const given = readAddress(["tab", ...CHOICES, ...Object.keys(parameters), ...Object.keys(ZOOMS)]);
  const named = (wanted) => tabs.find(({ name }) => name === wanted);
  const tab = named(given.get("tab")) ?? named(description.opening.tab);
  const refused = [];
  for (const [name, text] of given) {
    const numbers = text.split("_").map((part) => (part.trim() ? Number(part) : NaN));
    if (name in parameters && numbers.length === 1 && allowed(name, numbers[0])) setValue(name, numbers[0]);
    else if (numbers.length === ZOOMS[name] && numbers.every((number) => Math.abs(number) < 1e13)) zoom[name] = numbers;
    else if (tab.choices[name]?.options.some(([value]) => value === text)) choices.get(tab)[name] = text;
    else if (name !== "tab" || text !== tab.name) refused.push(name);
  }
  openAt(tab);
  if (refused.length) warn(`The address has no usable value for ${refused.join(", ")}, so the starting one is used.`);
  return given.size > 0;
}

/** The assumptions are columns, so that any program reads the file as one table. */
function downloadValues() {
  const [header, ...body] = view.rows;
  const fixed = [...assumed().map((name) => values[name]), openTab.label, quantity()];
  const rows = [[...header, ...assumed(), "formula", "quantity"], ...body.map((row) => [...row, ...fixed])];
  const href = URL.createObjectURL(new Blob(rows.map((row) => `${row.join(",")}\n`), { type: "text/csv" }));
  element("a", { href, download: `${openTab.name}.csv` }).click();
}

function downloadPicture() {
  const { data, layout } = byId("plot");
  const subtitle = { text: `With ${openTab.sliders.map(stated).join(", ")}` };
  const title = { text: `${openTab.label}: ${quantity()}`, subtitle };
  const figure = { data, layout: { ...layout, title, margin: { ...layout.margin, t: 90 } } };
  Plotly.downloadImage(figure, { filename: openTab.name, format: "png", width: 1000, height: 620, scale: 2 });
}

/** A notebook may show its output late or in a pane of any width, and its frame should fit the page. */
function fit() {
  if (!document.body.offsetWidth) return;
  const { layout, clientWidth, clientHeight } = byId("plot");
  if (layout.width !== clientWidth || layout.height !== clientHeight) draw();
  if (window.frameElement) window.frameElement.style.height = `${document.body.offsetHeight + 2}px`;
}

function setPrinting(printing) {
  document.body.classList.toggle("printing", printing);
  fit();
}

window.plotlyReady.then(() => {
  for (const tab of tabs) {
    const button = element("button", { id: `tab-${tab.name}`, role: "tab", onclick: () => turnTo(tab) }, tab.label);
    byId("tabs").append(button);
  }
  byId("controls").onsubmit = (event) => event.preventDefault();
  byId("restore").onclick = () => {
    resetValues();
    Plotly.relayout("plot", { uirevision: "reset" });
    turnTo(openTab);
  };
  byId("download").onclick = downloadValues;
  byId("picture").onclick = downloadPicture;
  resetValues();
  if (recall()) reveal();
  byId("plot").on("plotly_relayout", zoomed);
  window.onbeforeprint = () => setPrinting(true);
  window.onafterprint = () => setPrinting(false);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(document.body);
});
