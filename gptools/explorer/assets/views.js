// The tabs. Each names its sliders and choices, and turns their values into words, traces and rows to download.

const [INK, ACCENT, RULE] = ["#1d2733", "#0072b2", "#e8ebef"];
// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#7a7a7a", "#1d2733", "#d55e00"];
const DASHES = {
  goddard_2011: "dash",
  rabier_ridge: "dashdot",
  de_los_campos: "longdash",
  karaman: "dot",
  wientjes: "3px,18px", // It lies on Daetwyler and Karaman, which must show through.
};
const PAIRS = {
  "r<sub>G</sub>": ["rg_ac", "rg_bc"],
  b: ["b_ac", "b_bc"],
  "h²": ["h2_a", "h2_b"],
  N: ["n_a", "n_b"],
  "M<sub>e</sub>": ["me_ac", "me_bc"],
};

const capital = (text) => text[0].toUpperCase() + text.slice(1);
const whole = (count) => count.toLocaleString("en");
const decimals = (r) => (r === null ? "impossible" : r.toFixed(3));
const digits = (name) => (parameters[name].count ? ",.6~r" : ".3~f");
const hovered = (name, axis) => `${parameters[name].symbol} = %{${axis}:${digits(name)}}`;
const isLogarithmic = (name, chosen) => parameters[name].count && chosen.spacing === "log";
const styleOf = (formula) => ({ color: COLOURS[formulas.indexOf(formula)], dash: DASHES[formula.name], width: 2.5 });
const upright = (line) => ({
  type: "line",
  x0: line,
  x1: line,
  yref: "paper",
  y0: 0,
  y1: 1,
  line: { width: 1, color: "#9aa4af" },
});

const axisChoice = (names) => ({ legend: "X-axis", options: names.map((name) => [name, parameters[name].symbol]) });
const SPACING = {
  legend: "Axes of counts",
  options: [
    ["log", "Logarithmic"],
    ["linear", "Linear"],
  ],
};
const SCALE = {
  legend: "Correlation with",
  options: [
    ["genetic", "Genetic value"],
    ["phenotype", "Phenotype"],
  ],
};

function axis(text, { count = false, logarithmic = false, ...rest } = {}) {
  const ticks = logarithmic ? { type: "log", minorloglabels: "complete" } : { type: "linear" };
  return {
    title: { text },
    gridcolor: RULE,
    zeroline: false,
    automargin: true,
    tickformat: count ? "~s" : "~r",
    ticklabelstandoff: 4,
    ...ticks,
    ...rest,
  };
}

function parameterAxis(name, chosen, rest) {
  const { meaning, symbol, count } = parameters[name];
  return axis(`${capital(meaning)}, ${symbol}`, { count, logarithmic: isLogarithmic(name, chosen), ...rest });
}

const accuracyAxis = (scale) => axis(capital(scales[scale]), { range: [0, 1.02] });

function curve(tree, values, chosen) {
  const x = grid(chosen.x, values, 200, isLogarithmic(chosen.x, chosen));
  return { x, y: x.map((point) => accuracy(tree, { ...values, [chosen.x]: point })), mode: "lines" };
}

function conflict(values, r) {
  if (r === null) return "These values cannot occur together: Wientjes's r would exceed 1.";
  const impossible = evaluate(description.determinant, values) < -rounding;
  return impossible ? "No three populations can have Wientjes's genetic correlations together." : "";
}

const formulaTab = (formula) => ({
  ...formula,
  sliders: formula.parameters,
  answer: (r) =>
    r === null ? "<b>No r</b> for these values" : `<b>r = ${decimals(r)}</b>, the ${scales[formula.scale]}`,
});

function onePopulation(formula) {
  const tab = formulaTab(formula);
  const counts = tab.sliders.some((name) => parameters[name].count);
  return {
    ...tab,
    choices: { x: axisChoice(tab.sliders), ...(counts && { spacing: SPACING }) },
    view(values, chosen) {
      const [line, r] = [curve(formula.r, values, chosen), accuracy(formula.r, values)];
      const other = Object.keys(scales).find((scale) => scale !== formula.scale);
      const converted = decimals(accuracy(formula.compared[other], values));
      const hovertemplate = `${hovered(chosen.x, "x")}<br>r = %{y:.4f}<extra></extra>`;
      const marker = { size: 11, color: INK, line: { width: 2, color: "white" } };
      return {
        answer: `${tab.answer(r)} (${converted} with the ${other === "genetic" ? "genetic value" : other})`,
        traces: [
          { ...line, hovertemplate, line: { color: ACCENT, width: 3 }, fill: "tozeroy", fillcolor: `${ACCENT}12` },
          { name: "now", x: [values[chosen.x]], y: [r], mode: "markers", marker, hoverinfo: "skip", cliponaxis: false },
        ],
        layout: {
          xaxis: parameterAxis(chosen.x, chosen, { spikethickness: 1, spikedash: "solid", spikecolor: "#9aa4af" }),
          yaxis: accuracyAxis(formula.scale),
          showlegend: false,
        },
        rows: [[chosen.x, "r"], ...line.x.map((point, row) => [point, line.y[row]])],
      };
    },
  };
}

function twoPopulations(formula) {
  const tab = formulaTab(formula);
  return {
    ...tab,
    tall: true,
    choices: {
      pair: { legend: "Axes, for A and for B", options: Object.entries(PAIRS).map(([label, [a]]) => [a, label]) },
      form: {
        legend: "Plot",
        options: [
          ["surface", "3-D surface"],
          ["contour", "Contours"],
        ],
      },
    },
    view(values, chosen, width) {
      const [a, b] = Object.values(PAIRS).find(([first]) => first === chosen.pair);
      const solid = chosen.form === "surface";
      // Plotly resamples an uneven surface to hundreds of points a side, which makes the sliders drag.
      const [x, y] = [a, b].map((name) => (solid ? evenGrid(name, 120) : grid(name, values, 40)));
      const r = accuracy(formula.r, values);
      const z = y.map((second) => x.map((first) => accuracy(formula.r, { ...values, [a]: first, [b]: second })));
      const hovertemplate = `${hovered(a, "x")}<br>${hovered(b, "y")}<br>r = %{z:.4f}<extra></extra>`;
      const colorbar = { title: { text: "r" }, thickness: 12, len: 0.7, outlinewidth: 0 };
      const now = { name: "now", x: [values[a]], y: [values[b]], z: [r], mode: "markers", hoverinfo: "skip" };
      const [xaxis, yaxis] = [a, b].map((name) =>
        axis(parameters[name].symbol, { count: parameters[name].count, nticks: 5 }),
      );
      const axes = { xaxis, yaxis };
      // Plotly fits the scene to its height alone, so on a narrow screen the camera steps back.
      const away = Math.max(1, 520 / width);
      const camera = { eye: { x: -1.35 * away, y: -1.6 * away, z: 0.7 * away }, center: { x: 0, y: 0, z: -0.15 } };
      const scene = { ...axes, zaxis: axis("r", { rangemode: "tozero" }), aspectmode: "cube", camera };
      const showscale = !solid || away === 1;
      return {
        answer: tab.answer(r),
        warning: conflict(values, r),
        traces: [
          { type: chosen.form, x, y, z, colorscale: "Viridis", colorbar, showscale, hovertemplate, connectgaps: false },
          { ...now, type: solid ? "scatter3d" : "scatter", marker: { size: solid ? 8 : 11, color: "#d55e00" } },
        ],
        layout: {
          ...(solid ? { scene, margin: { l: 0, r: 0, t: 32, b: 0 } } : axes),
          hovermode: "closest",
          showlegend: false,
        },
        rows: [[a, b, "r"], ...y.flatMap((second, row) => x.map((first, column) => [first, second, z[row][column]]))],
      };
    },
  };
}

const COMPARED_SLIDERS = ["n", "h2", "me", "ne", "n_markers", "expected_norm", "slope"];
const ORIGIN = [["Morota 2017, ShinyGPAS", "https://github.com/morota/ShinyGPAS"]];

const allFormulas = {
  name: "all",
  label: "All formulas",
  summary: "The vertical line marks the sliders' values. Click a name to hide its curve.",
  sources: ORIGIN,
  sliders: COMPARED_SLIDERS,
  tall: true,
  choices: { x: axisChoice(COMPARED_SLIDERS), scale: SCALE, spacing: SPACING },
  view(values, chosen) {
    const now = formulas.map(({ compared }) => accuracy(compared[chosen.scale], values));
    const traces = formulas.map((formula) => ({
      ...curve(formula.compared[chosen.scale], values, chosen),
      name: formula.label,
      line: styleOf(formula),
      hovertemplate: "%{y:.3f}",
    }));
    const span = `${decimals(Math.min(...now))} to ${decimals(Math.max(...now))}`;
    return {
      answer: `<b>r = ${span}</b>, as the ${scales[chosen.scale]}`,
      traces,
      layout: {
        xaxis: parameterAxis(chosen.x, chosen, { hoverformat: digits(chosen.x) }),
        yaxis: accuracyAxis(chosen.scale),
        hovermode: "x unified",
        shapes: values[chosen.x] || !isLogarithmic(chosen.x, chosen) ? [upright(values[chosen.x])] : [],
      },
      rows: columnsToRows(chosen.x, formulas, traces),
    };
  },
};

const needs = {
  name: "needs",
  label: "Reach a target",
  summary: "Where a curve ends, no number of lines is enough.",
  sources: ORIGIN,
  sliders: ["target", "n", "h2", "me", "ne", "n_markers"],
  choices: { scale: SCALE },
  view(values, { scale }) {
    const growing = formulas.filter(({ compared }) => uses(compared[scale], "n"));
    const needed = (tree, unknown) => {
      if (!uses(tree, unknown)) return "";
      const [count, limit] = [fewest(tree, unknown, values), accuracy(tree, { ...values, [unknown]: Infinity })];
      return count === null ? `out of reach (limit ${decimals(limit)})` : whole(count);
    };
    const x = grid("target", values, 100);
    const traces = growing.map((formula) => ({
      x,
      y: x.map((target) => fewest(formula.compared[scale], "n", { ...values, target })),
      mode: "lines",
      name: formula.label,
      line: styleOf(formula),
      hovertemplate: "%{y:,d}",
    }));
    const counts = traces.map(({ y }) => y[x.indexOf(values.target)]).filter((count) => count !== null);
    const span = [...new Set([Math.min(...counts), Math.max(...counts)])].map(whole).join(" to ");
    const goal = `r = ${decimals(values.target)} with the ${scale === "genetic" ? "genetic value" : scale}`;
    const daetwyler = fewest(growing[0].compared[scale], "n", values);
    const reaching = counts.length < growing.length ? `The ${counts.length} that reach it` : "All formulas";
    return {
      answer:
        daetwyler === null
          ? `<b>Out of reach</b>: no number of lines gives ${goal}`
          : `<b>${whole(daetwyler)} lines</b> for ${goal}, by Daetwyler. ${reaching}: ${span}.`,
      traces,
      layout: {
        xaxis: axis(`Target ${scales[scale].replace("correlation", "r")}`, { range: [0, 1], hoverformat: ".3f" }),
        yaxis: axis("Training lines needed", {
          count: true,
          logarithmic: true,
          range: [1, Math.log10(Math.max(1e5, ...counts)) + 0.3],
        }),
        hovermode: "x unified",
        shapes: [upright(values.target)],
      },
      table: [
        ["Formula", `r with ${whole(values.n)} lines`, "Lines needed", `Markers needed with ${whole(values.n)} lines`],
        ...growing.map(({ label, compared: { [scale]: tree } }) => [
          label,
          decimals(accuracy(tree, values)),
          needed(tree, "n"),
          needed(tree, "n_markers"),
        ]),
      ],
      rows: columnsToRows("target", growing, traces),
      unused: ["n"],
      quantity: `training lines needed for a target ${scales[scale]}`,
    };
  },
};

function columnsToRows(first, drawn, traces) {
  const header = [first, ...drawn.map(({ name }) => name)];
  return [header, ...traces[0].x.map((point, row) => [point, ...traces.map(({ y }) => y[row])])];
}

const tabs = [
  ...formulas.map((formula) => (formula.parameters.includes("n_b") ? twoPopulations : onePopulation)(formula)),
  allFormulas,
  needs,
];
