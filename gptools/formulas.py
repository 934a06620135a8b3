"""Deterministic formulas for the accuracy of genomic prediction, as ShinyGPAS collects them (Morota 2017).

Arguments are numbers or arrays that broadcast together. At a limit (no lines, no heritability, endless lines) a
formula gives its limiting value; where two limits disagree, no information means no accuracy.

The body of each formula is its only statement: the explorer traces it, so it may use only NumPy's ufuncs. A body
returns the reliability, the squared correlation with the true genetic value, and `Formula` turns that into the r
that the paper reports or the r that is asked for.

>>> print(daetwyler(n=1000, h2=0.5, me=1000).round(3))
0.577
>>> daetwyler(n=[0, 1000, np.inf], h2=0.5, me=1000, scale="phenotype").round(3)
array([0.   , 0.408, 0.707])
>>> print(lines_needed(daetwyler, 0.8, h2=0.5, me=1000))
3556.0
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from gptools._util.errors import InputError

Scale = Literal["genetic", "phenotype"]

SCALES = {"genetic": "correlation with the true genetic value", "phenotype": "correlation with the phenotype"}
ROUNDING = 1e-13
MOST_NEEDED = 2**40  # A target that takes more lines or markers than this counts as out of reach.


@dataclass(frozen=True)
class Parameter:
    meaning: str
    lowest: float = 0.0
    highest: float = np.inf

    def check(self, name: str, value: ArrayLike) -> np.ndarray:
        """`value` as an array of floats that this parameter can take."""
        try:
            values = np.asarray(value, dtype=float)
        except TypeError, ValueError:
            raise InputError(f"{name} ({self.meaning}) must be a number or numbers, not {value!r}.") from None
        wrong = values[~((values >= self.lowest) & (values <= self.highest))]
        if wrong.size:
            span = f"at least {self.lowest:g}" if self.highest == np.inf else f"{self.lowest:g} to {self.highest:g}"
            raise InputError(f"{name} ({self.meaning}) must be {span}, not {wrong[0]:g}.")
        return values + 0.0  # Turns -0.0 into 0.0: dividing by it would flip a limit.


PARAMETERS = {
    "n": Parameter("lines in the training set"),
    "h2": Parameter("heritability", highest=1),
    "me": Parameter("independent chromosome segments"),
    "ne": Parameter("effective population size", lowest=1),
    "n_markers": Parameter("markers"),
    "expected_norm": Parameter("expected squared norm of the ridge weights"),
    "slope": Parameter("regression of marker on QTL relationships", highest=1),
    "n_a": Parameter("lines in population A"),
    "n_b": Parameter("lines in population B"),
    "h2_a": Parameter("heritability in A", highest=1),
    "h2_b": Parameter("heritability in B", highest=1),
    "me_ac": Parameter("segments shared by A and C"),
    "me_bc": Parameter("segments shared by B and C"),
    "rg_ac": Parameter("genetic correlation of A and C", -1, 1),
    "rg_bc": Parameter("genetic correlation of B and C", -1, 1),
    "b_ac": Parameter("root of the share of C's genetic variance that A's markers explain", highest=1),
    "b_bc": Parameter("root of the share of C's genetic variance that B's markers explain", highest=1),
    "rg_ab": Parameter("genetic correlation of A and B", -1, 1),
    "target": Parameter("accuracy wanted", highest=1),
}

RABIER_2016 = {"Rabier et al. 2016": "10.1371/journal.pone.0156086"}
FORMULAS: dict[str, Formula] = {}


class Formula:
    """Called with a formula's arguments, it gives r: on the paper's own `scale`, unless another is asked for."""

    def __init__(
        self, reliability: Callable[..., Any], label: str, sources: Mapping[str, str], scale: Scale = "genetic"
    ) -> None:
        update_wrapper(self, reliability)
        self.reliability, self.name, self.label, self.scale = reliability, reliability.__name__, label, scale
        self.sources = {citation: f"https://doi.org/{doi}" for citation, doi in sources.items()}
        self.parameters = tuple(inspect.signature(reliability).parameters)

    @property
    def meaning(self) -> str:
        """What the paper's r is."""
        return SCALES[self.scale]

    def __repr__(self) -> str:
        return f"<{self.name}({', '.join(self.parameters)}): {self.meaning}; {', '.join(self.sources)}>"

    def __call__(self, *values: ArrayLike, scale: Scale | None = None, **named: ArrayLike) -> Any:
        arguments = self.checked(*values, **named)
        r = self.unchecked(arguments, scale)
        if np.any(r > 1 + ROUNDING):
            raise InputError(
                f"{self.name} would give r = {np.max(r):.4g}, which is above 1: these values cannot occur together. "
                "Lower rg_ab, or bring b_ac * rg_ac and b_bc * rg_bc closer to each other."
            )
        if "rg_ab" in arguments and np.any(correlation_determinant(arguments) < -ROUNDING):
            warnings.warn("No three populations can have these genetic correlations together.", stacklevel=2)
        return np.minimum(r, 1)

    def checked(self, *values: ArrayLike, **named: ArrayLike) -> dict[str, np.ndarray]:
        """The arguments by name, as arrays of one shape that hold possible values."""
        try:
            given = inspect.signature(self.reliability).bind(*values, **named).arguments
        except TypeError as error:
            raise InputError(f"{self.name} takes {', '.join(self.parameters)}: {error}.") from None
        arguments = {name: PARAMETERS[name].check(name, value) for name, value in given.items()}
        try:
            return dict(zip(arguments, np.broadcast_arrays(*arguments.values()), strict=True))
        except ValueError:
            shapes = ", ".join(f"{name} {value.shape}" for name, value in arguments.items() if value.ndim)
            raise InputError(f"The arrays given to {self.name} have shapes that do not match: {shapes}.") from None

    def unchecked(self, arguments: Mapping[str, Any], scale: Scale | None = None) -> Any:
        """r from arguments that are arrays already, or the explorer's symbols."""
        if _known(scale or self.scale) == "phenotype" and "h2" not in arguments:
            raise InputError(f"{self.name} lacks the predicted population's h2. Give it to convert() with the result.")
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            r = np.sqrt(self.reliability(**{name: arguments[name] for name in self.parameters}))
        return r * np.sqrt(arguments["h2"]) if (scale or self.scale) == "phenotype" else r


def _formula(
    label: str, sources: Mapping[str, str], scale: Scale = "genetic"
) -> Callable[[Callable[..., Any]], Formula]:
    return lambda body: FORMULAS.setdefault(body.__name__, Formula(body, label, sources, scale))


def _share(part: Any, rest: Any) -> Any:
    """part / (part + rest), right for an endless part. `fmax` turns the NaN of 0 / 0 into 0."""
    return np.fmax(1 / (1 + rest / part), 0)


@_formula(
    "Daetwyler",
    {"Daetwyler et al. 2008": "10.1371/journal.pone.0003395", "Daetwyler et al. 2010": "10.1534/genetics.110.116855"},
)
def daetwyler(n: Any, h2: Any, me: Any) -> Any:
    """Independent loci, each estimated on its own, with markers that capture all the genetic variance.

    r is the correlation with the true genetic value (Daetwyler et al. 2008, 2010).
    """
    return _share(n * h2, me)


@_formula("Goddard 2009", {"Goddard 2009": "10.1007/s10709-008-9308-0"})
def goddard_2009(n: Any, h2: Any, me: Any, ne: Any) -> Any:
    """Random marker effects, of which those at common alleles are estimated best.

    r is the correlation with the true genetic value (Goddard 2009). With t = 1 / sqrt(alpha), the paper's logarithm
    is 4 artanh(t), a form that keeps its precision at both ends.
    """
    t = np.sqrt(_share(n * h2 * np.log(2 * ne), 2 * me))
    return np.fmax(1 - (1 - t * t) * np.arctanh(np.fmin(t, np.nextafter(1, 0))) / t, 0)


@_formula("Goddard 2011", {"Goddard et al. 2011": "10.1111/j.1439-0388.2011.00964.x"})
def goddard_2011(n: Any, h2: Any, me: Any, n_markers: Any) -> Any:
    """A finite number of markers, which capture only part of the genetic variance.

    r is the correlation with the true genetic value (Goddard et al. 2011).
    """
    captured = _share(n_markers, me)
    return captured * daetwyler.reliability(n, captured * h2, me)


@_formula("Rabier", RABIER_2016)
def rabier(n: Any, h2: Any, me: Any) -> Any:
    """Daetwyler's formula with only the residual variance as noise, not the whole phenotypic variance.

    r is the correlation with the true genetic value (Rabier et al. 2016).
    """
    return _share(n * h2, me * (1 - h2))


@_formula("Rabier ridge", RABIER_2016)
def rabier_ridge(h2: Any, expected_norm: Any) -> Any:
    """All markers fitted at once: the weights that ridge regression puts on the phenotypes stand in for Me / N.

    r is the correlation with the true genetic value (Rabier et al. 2016).
    """
    return _share(h2, expected_norm * (1 - h2))


@_formula("de los Campos", {"de los Campos et al. 2013": "10.1371/journal.pgen.1003608"}, "phenotype")
def de_los_campos(h2: Any, slope: Any) -> Any:
    """An upper limit for any number of lines, set by how well relationships at markers follow those at QTL.

    r is the correlation with the phenotype (de los Campos et al. 2013).
    """
    return 1 - np.square(1 - slope)


@_formula("Karaman", {"Karaman et al. 2016": "10.1371/journal.pone.0161054"}, "phenotype")
def karaman(n: Any, h2: Any, me: Any) -> Any:
    """Daetwyler's formula as cross-validation sees it. Here the heritability is the part that markers explain.

    r is the correlation with the phenotype (Karaman et al. 2016).
    """
    return daetwyler.reliability(n, h2, me)


@_formula("Wientjes", {"Wientjes et al. 2016": "10.1534/genetics.115.183269"})
def wientjes(
    n_a: Any,
    n_b: Any,
    h2_a: Any,
    h2_b: Any,
    me_ac: Any,
    me_bc: Any,
    rg_ab: Any,
    rg_ac: Any,
    rg_bc: Any,
    b_ac: Any,
    b_bc: Any,
) -> Any:
    """Two training populations, A and B, predict a third, C. They may also be environments or traits.

    r is the correlation with the true genetic value in C (Wientjes et al. 2016). The paper's quadratic form is
    written out as what A gives plus what B adds. Genetic correlations that cannot occur together give a warning,
    and an error where r would exceed 1.
    """
    within_a, within_b = daetwyler.reliability(n_a, h2_a, me_ac), daetwyler.reliability(n_b, h2_b, me_bc)
    reach_a, reach_b = b_ac * rg_ac, b_bc * rg_bc
    added = within_b * np.square(reach_b - rg_ab * reach_a * within_a) / (1 - rg_ab * rg_ab * within_a * within_b)
    return reach_a * reach_a * within_a + np.fmax(added, 0)


def correlation_determinant(arguments: Mapping[str, Any]) -> Any:
    """Negative where the three genetic correlations of `wientjes` cannot occur together."""
    ab, ac, bc = arguments["rg_ab"], arguments["rg_ac"], arguments["rg_bc"]
    return 1 + 2 * ab * ac * bc - ab * ab - ac * ac - bc * bc


def convert(r: ArrayLike, *, h2: ArrayLike, to: Scale) -> Any:
    """Bring a correlation from the other scale to this one: r with the phenotype is r with the genetic value times h.

    An r that was measured can come out above 1, as it and `h2` are estimates.

    >>> print(convert(0.4, h2=0.25, to="genetic"))
    0.8
    """
    r, h = Parameter("a correlation", -1, 1).check("r", r), np.sqrt(PARAMETERS["h2"].check("h2", h2))
    if _known(to) == "phenotype":
        return r * h
    if not h.all():
        raise InputError("With h2 = 0 there is no genetic value to correlate with. Stay on the phenotype's scale.")
    return r / h


def lines_needed(formula: Formula, target: ArrayLike, *, scale: Scale | None = None, **arguments: ArrayLike) -> Any:
    """The fewest training lines that reach `target`, or `inf` if no number does; `ceiling` then says what can be.

    `arguments` are the formula's others. For `wientjes`, the lines are those of the population left out.
    """
    return _fewest(formula, _lines_left_out(formula, arguments), target, scale, arguments)


def markers_needed(target: ArrayLike, *, n: ArrayLike, h2: ArrayLike, me: ArrayLike, scale: Scale | None = None) -> Any:
    """The fewest markers that reach `target` by `goddard_2011`, or `inf` if that takes more lines.

    >>> markers_needed([0.5, 0.6], n=1000, h2=0.5, me=1000)
    array([5373.,   inf])
    """
    return _fewest(goddard_2011, "n_markers", target, scale, {"n": n, "h2": h2, "me": me})


def ceiling(formula: Formula, *, scale: Scale | None = None, **arguments: ArrayLike) -> Any:
    """The r that is approached as the numbers of lines or markers left out of `arguments` grow without end.

    >>> print(ceiling(goddard_2011, h2=0.5, me=1000, n_markers=1000).round(3))
    0.707
    """
    endless = {name: np.inf for name in formula.parameters if name == "n" or name.startswith("n_")}
    return formula(scale=scale, **endless | arguments)


def _lines_left_out(formula: Formula, arguments: Mapping[str, ArrayLike]) -> str:
    counts = [name for name in ("n", "n_a", "n_b") if name in formula.parameters]
    if not counts:
        raise InputError(f"{formula.name} does not depend on the number of lines. Use another, such as daetwyler.")
    unknown = [name for name in counts if name not in arguments]
    if len(unknown) != 1:
        raise InputError(f"Leave out the one number of lines that is to be found: {' or '.join(counts)}.")
    return unknown[0]


def _fewest(formula: Formula, unknown: str, target: ArrayLike, scale: Scale | None, others: Mapping[str, Any]) -> Any:
    """Bisect over whole numbers: r never falls as lines or markers are added."""
    goal = PARAMETERS["target"].check("target", target) - ROUNDING
    arguments = formula.checked(**others, **{unknown: np.zeros_like(goal)})
    short, enough = np.array(-1.0), np.array(MOST_NEEDED - 1.0)
    reachable = formula.unchecked(arguments | {unknown: enough}, scale) >= goal
    for _ in range(MOST_NEEDED.bit_length() - 1):
        middle = (short + enough) / 2
        reached = formula.unchecked(arguments | {unknown: middle}, scale) >= goal
        short, enough = np.where(reached, short, middle), np.where(reached, middle, enough)
    formula(scale=scale, **arguments | {unknown: enough})  # Warns of, or refuses, values that cannot occur together.
    return np.where(reachable, enough, np.inf)[()]


def _known(scale: Scale) -> Scale:
    if scale not in SCALES:
        raise InputError(f'The scale must be "genetic" or "phenotype", not {scale!r}.')
    return scale
