// The numbers. The formulas arrive as expression trees traced from gptools.formulas: none is written here.

const description = JSON.parse(document.getElementById("description").textContent);
const { parameters, formulas, scales, rounding } = description;

// NumPy's functions of these names, whose fmin and fmax pass over a NaN.
const OPERATIONS = {
  add: (a, b) => a + b,
  subtract: (a, b) => a - b,
  multiply: (a, b) => a * b,
  divide: (a, b) => a / b,
  square: (a) => a * a,
  sqrt: Math.sqrt,
  log: Math.log,
  arctanh: Math.atanh,
  fmin: (a, b) => (Number.isNaN(a) || b < a ? b : a),
  fmax: (a, b) => (Number.isNaN(a) || b > a ? b : a),
};

function evaluate(tree, values) {
  if (typeof tree === "number") return tree;
  if (typeof tree === "string") return values[tree];
  return OPERATIONS[tree[0]](evaluate(tree[1], values), tree.length > 2 && evaluate(tree[2], values));
}

const allowed = (name, value) => value >= parameters[name].limits[0] && value <= parameters[name].limits[1];
const uses = (tree, name) => tree === name || (Array.isArray(tree) && tree.some((branch) => uses(branch, name)));

/** r, or null where the values cannot occur together. */
function accuracy(tree, values) {
  const r = evaluate(tree, values);
  return r > 1 + rounding ? null : Math.min(r, 1);
}

/** The smallest whole `unknown` that reaches `values.target`, or null if none does. */
function fewest(tree, unknown, values) {
  const trial = { ...values };
  const reaches = (count) => evaluate(tree, Object.assign(trial, { [unknown]: count })) >= values.target - rounding;
  let [short, enough] = [-1, description.mostNeeded - 1];
  if (!reaches(enough)) return null;
  while (enough - short > 1) {
    const middle = (short + enough) / 2;
    if (reaches(middle)) enough = middle;
    else short = middle;
  }
  return enough;
}

function evenGrid(name, steps) {
  const { min, max } = parameters[name];
  return Array.from({ length: steps + 1 }, (_, step) => min + ((max - min) * step) / steps);
}

/** Points along a parameter's range, among them its present value. Low counts, where r is steep, get more. */
function grid(name, values, steps, logarithmic) {
  const { min, max, count } = parameters[name];
  const first = Math.min(10, values[name] || 10);
  const at = (share) => (logarithmic ? first * (max / first) ** share : min + share ** (count ? 2 : 1) * (max - min));
  const tidy = (point) => (count ? Math.round(point) : Number(point.toPrecision(6)));
  const points = Array.from({ length: steps + 1 }, (_, step) => Math.max(min, tidy(at(step / steps))));
  return [...new Set([...points, values[name]])].filter((point) => point > 0 || !logarithmic).sort((a, b) => a - b);
}
