"""All that the page knows about the formulas and their sliders, as JSON values."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from gptools import formulas
from gptools._util.errors import InputError, examples
from gptools.explorer.tracing import trace


@dataclass(frozen=True)
class Slider:
    symbol: str
    """HTML that both the browser and plotly can draw."""
    value: float
    min: float = 0
    max: float = 1
    count: bool = False
    """A count spans orders of magnitude, so its slider is finer at the low end."""


# The ranges are ShinyGPAS's, widened to take in small marker panels. A value typed outside its range widens it.
SLIDERS = {
    "n": Slider("N", 1000, 0, 30_000, count=True),
    "h2": Slider("h²", 0.5),
    "me": Slider("M<sub>e</sub>", 1000, 0, 10_000, count=True),
    "ne": Slider("N<sub>e</sub>", 500, 1, 10_000, count=True),
    "n_markers": Slider("M", 50_000, 0, 800_000, count=True),
    "expected_norm": Slider("E", 0.5),
    "slope": Slider("β", 0.5),
    "n_a": Slider("N<sub>A</sub>", 1000, 0, 30_000, count=True),
    "n_b": Slider("N<sub>B</sub>", 1000, 0, 30_000, count=True),
    "h2_a": Slider("h²<sub>A</sub>", 0.5),
    "h2_b": Slider("h²<sub>B</sub>", 0.5),
    "me_ac": Slider("M<sub>e,AC</sub>", 1000, 0, 10_000, count=True),
    "me_bc": Slider("M<sub>e,BC</sub>", 1000, 0, 10_000, count=True),
    "rg_ab": Slider("r<sub>G,AB</sub>", 0.5),
    "rg_ac": Slider("r<sub>G,AC</sub>", 0.5),
    "rg_bc": Slider("r<sub>G,BC</sub>", 0.5),
    "b_ac": Slider("b<sub>AC</sub>", 0.5),
    "b_bc": Slider("b<sub>BC</sub>", 0.5),
    "target": Slider("r", 0.6),
}

# Beside the other formulas, the one population is Wientjes's A and C, and there is no B.
POPULATION_A = {"n_a": "n", "h2_a": "h2", "me_ac": "me"}
NO_POPULATION_B = {"n_b": 0, "h2_b": 0, "me_bc": 1, "rg_ab": 0, "rg_bc": 0, "b_bc": 0, "rg_ac": 1, "b_ac": 1}
HIGHEST_COUNT = 1e12
TABS = (*formulas.FORMULAS, "all", "needs")


def describe(defaults: Mapping[str, float], tab: str, scale: formulas.Scale) -> dict[str, Any]:
    for kind, chosen, known in (("tab", tab, TABS), ("scale", scale, formulas.SCALES)):
        if chosen not in known:
            raise InputError(f'The explorer has no {kind} "{chosen}". It has {", ".join(known)}.')
    given = _checked(defaults)
    start = {name: given[single] for name, single in POPULATION_A.items() if single in given} | given
    return {
        "opening": {"tab": tab, "scale": scale},
        "parameters": {name: _parameter(name, start.get(name, slider.value)) for name, slider in SLIDERS.items()},
        "formulas": [_formula(formula) for formula in formulas.FORMULAS.values()],
        "determinant": trace(formulas.correlation_determinant, SLIDERS),
        "scales": formulas.SCALES,
        "rounding": formulas.ROUNDING,
        "mostNeeded": formulas.MOST_NEEDED,
    }


def _checked(defaults: Mapping[str, float]) -> dict[str, float]:
    if unknown := [name for name in defaults if name not in SLIDERS]:
        raise InputError(f"The explorer has no slider for {examples(unknown)}. It has {', '.join(SLIDERS)}.")
    values = {name: formulas.PARAMETERS[name].check(name, value) for name, value in defaults.items()}
    if wrong := [name for name, value in values.items() if value.ndim or not np.isfinite(value)]:
        raise InputError(f"A slider starts at one finite number. Give one for {examples(wrong)}.")
    return {name: float(value) for name, value in values.items()}


def _parameter(name: str, value: float) -> dict[str, Any]:
    limits = formulas.PARAMETERS[name]
    highest = min(limits.highest, max(HIGHEST_COUNT, value))
    return asdict(SLIDERS[name]) | {"value": value, "meaning": limits.meaning, "limits": [limits.lowest, highest]}


def _formula(formula: formulas.Formula) -> dict[str, Any]:
    def compared(values: Mapping[str, Any], scale: formulas.Scale) -> Any:
        alone = {name: np.float64(value) for name, value in NO_POPULATION_B.items()}
        alone |= {name: values[single] for name, single in POPULATION_A.items()}
        return formula.unchecked({**values, **alone}, scale)

    return {
        "name": formula.name,
        "label": formula.label,
        "summary": " ".join((inspect.getdoc(formula) or "").split("\n\n")[0].split()),
        "sources": list(formula.sources.items()),
        "scale": formula.scale,
        "parameters": formula.parameters,
        "r": trace(formula.unchecked, formula.parameters),
        "compared": {
            "genetic": trace(partial(compared, scale="genetic"), SLIDERS),
            "phenotype": trace(partial(compared, scale="phenotype"), SLIDERS),
        },
    }
