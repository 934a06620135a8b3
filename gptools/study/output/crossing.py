"""Crossing plans as tables for the nursery, and from saved models."""

import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gptools._util.errors import InputError
from gptools.crosses import Rules, parent_uses, plan_crosses
from gptools.genotypes import Genotypes
from gptools.genotypes.merging import stacked
from gptools.index import SelectionIndex, contradictions
from gptools.io.results import WIDEST, Sheets, write_table
from gptools.prediction import Predictor
from gptools.study.config.parameters import Crosses
from gptools.study.inputs.parents import crossing_rules
from gptools.study.output.findings.crosses import trait_changes
from gptools.study.output.scoring import score_file, shelf_beside


@dataclass(frozen=True)
class Goal:
    """An index over saved models, as `gptools crosses` is given it: a number for each model, of one of three kinds."""

    weight: Sequence[float] = ()
    economic_weight: Sequence[float] = ()
    desired_gain: Sequence[float] = ()
    hold: Sequence[Path] = ()

    def by_model(self, models: Sequence[Path]) -> dict[str, float]:
        """Empty for one trait without an index."""
        given = {
            name: values for name in ("weight", "economic_weight", "desired_gain") if (values := getattr(self, name))
        }
        if len(given) > 1:
            raise InputError("An index has one kind of goal: `weight`, `economic_weight` or `desired_gain`.")
        name, values = given.popitem() if given else ("weight", ())
        if len(values) != len(models) and (values or self.hold or len(models) > 1):
            raise InputError(f"An index needs one `{name}` for each model: there are {len(values)} for {len(models)}.")
        return dict(zip(map(str, models), values, strict=False))


def nursery_list(
    plan: pd.DataFrame, merit: pd.Series, groups: pd.Series | None = None, traits: pd.DataFrame | None = None
) -> pd.DataFrame:
    """The plan, numbered, with each parent's breeding value and group, and each cross's mean in an index's `traits`."""
    table = plan.copy()
    table.insert(0, "cross", np.arange(len(plan)) + 1)
    for name, values in (("breeding_value", merit), ("group", groups)):
        for parent in ("parent1", "parent2") if values is not None else ():
            table[f"{parent}_{name}"] = plan[parent].map(values)
    for trait, values in traits.items() if traits is not None else ():
        table[f"{trait}: mean"] = (plan["parent1"].map(values) + plan["parent2"].map(values)) / 2
    return table


def nursery_book(nursery: pd.DataFrame, notes: Sequence[str]) -> Sheets:
    """The plan, the parents to sow with their mates, and what a reader of the file alone must know."""
    ends = pd.concat(
        pd.DataFrame({"parent": nursery[own], "side": own, "mate": nursery[other]})
        for own, other in (("parent1", "parent2"), ("parent2", "parent1"))
    )
    parents = ends.groupby("parent").agg(crosses=("mate", "size"), mates=("mate", ", ".join))
    parents.insert(1, "as_parent1", ends["side"].eq("parent1").groupby(ends["parent"]).sum())
    parents = parents.sort_values("crosses", ascending=False, kind="stable").reset_index()
    lines = [line for note in notes for line in textwrap.wrap(note, WIDEST)]
    return Sheets({"crosses": nursery, "parents": parents, "notes": pd.DataFrame({"notes": lines})})


def parent_list(plan: pd.DataFrame, merit: pd.Series, optimum: pd.DataFrame) -> pd.DataFrame:
    """By sample, the lines that the plan uses or to which the optimum gives half a use or more."""
    uses = parent_uses(plan).reindex(optimum.index, fill_value=0)
    table = pd.DataFrame({"breeding_value": merit[optimum.index], "crosses": uses, "contribution": uses / uses.sum()})
    table["optimal_contribution"] = optimum["contribution"]
    table = table[(uses > 0) | (optimum["contribution"] >= 0.5 / uses.sum())]
    return table.sort_values("crosses", ascending=False, kind="stable").rename_axis("sample")


def plan_from_models(
    models: Sequence[Path], goal: Goal, genotypes: Sequence[Path], settings: Crosses, **reading: Any
) -> tuple[pd.DataFrame, list[str]]:
    """Plan crosses among a file's lines, by one model or by an index.

    Return the nursery's list, and what to tell the user.
    """
    weights, models = goal.by_model(models), [*models, *goal.hold]
    predictors = {str(folder): Predictor.load(folder) for folder in models}
    if len(predictors) < len(models):
        raise InputError("One model is named twice. Give each once.")
    notes, values, views = [], {}, {}
    for name, predictor in predictors.items():
        if not predictor.additive:
            raise InputError(
                f"{name} gives no breeding values, since its trait has classes or its markers were selected. "
                "Use the folder model/ of a quantitative trait."
            )
        scored = score_file(predictor, genotypes, **reading)
        values[name] = scored.table.set_index("sample")["breeding_value"]
        views[name] = predictor.model.view(scored.harmonised.genotypes)
        notes.append(scored.harmonised.describe())
    g, effects = _on_all_markers(views, predictors)
    table = pd.DataFrame(values).dropna()
    lower = [name for name, predictor in predictors.items() if predictor.about.get("lower_is_better")]
    if weights:
        index = SelectionIndex.of(
            table,
            None if goal.desired_gain else weights,
            genetic_sd={name: one.genetic_sd for name, one in predictors.items()} if goal.weight else None,
            desired_gains=weights if goal.desired_gain else None,
            hold=map(str, goal.hold),
        )
        merit, effect = index.merit(table), index.merit(effects)
        for name in contradictions(weights, lower):
            notes.append(f"The goal for {name} favours the end that its study called worse. Is that meant?")
    else:
        merit, effect = table.iloc[:, 0], effects.iloc[:, 0]
    rules, said, doubts = crossing_rules(settings, g.samples, merit.index)
    plan = plan_crosses(
        g,
        effect,
        merit=merit,
        lower_is_better=bool(lower) and not weights,
        **settings.model_dump(include={"cm_per_mb", "progeny", "phases", "selected_share"}),
        **{field.name: getattr(rules, field.name) for field in fields(Rules)},
    )
    lost = f"The plan loses {max(plan.attrs['loss'], 0):.1%} of the diversity; the limit is {plan.attrs['limit']:.1%}."
    traits = {name: one.about.get("trait") or name for name, one in predictors.items()}
    table = table.rename(columns=traits) if len(set(traits.values())) == len(traits) else table
    in_index = table if weights else None
    notes += [*said, *doubts, *plan.attrs["notes"], *trait_changes(plan, in_index, rules.candidates(g.samples)), lost]
    return nursery_list(plan, merit, traits=in_index), list(dict.fromkeys(notes))


def _on_all_markers(
    views: Mapping[str, Genotypes], predictors: Mapping[str, Predictor]
) -> tuple[Genotypes, pd.DataFrame]:
    """The lines at the markers of any model, and each model's effects there, for one counted allele."""
    g, *others = views.values()
    for view in others:
        if (new := ~view.markers.index.isin(g.markers.index)).any():
            added = view.take(markers=new)
            g = stacked([g, added]).filled(np.concatenate([np.array(g.fill), np.array(added.fill)]))
    effects = {}
    for name, predictor in predictors.items():
        own = predictor.marker_effects().set_index("marker")["effect"]
        # Two models may count opposite alleles. Both were matched to this file, so its calls show where they do.
        ours, theirs = g.select(markers=own.index), views[name]
        mirrored = ours.map_blocks(partial(_mirrored, ours, theirs))
        effects[name] = own.mask(np.concatenate(list(mirrored)), -own)
    return g, pd.DataFrame(effects).reindex(g.markers.index).fillna(0)


def _mirrored(one: Genotypes, other: Genotypes, block: slice) -> np.ndarray:
    return np.vecdot(one.dosages(block, centre=one.means), other.dosages(block, centre=other.means)) < 0


def write_plan(plan: pd.DataFrame, notes: Sequence[str], output: Path) -> None:
    """Write the table in place of nothing, or of an untouched one."""
    check_plan_replaceable(output)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, output.name)
        if output.suffix.lower() == ".xlsx":
            nursery_book(plan, notes).save(draft)
        else:
            write_table(plan, draft)
        shelf_beside(output).change({output.name: draft})


def check_plan_replaceable(output: Path) -> None:
    if output.exists() and not shelf_beside(output).is_untouched(output.name):
        raise InputError(f"{output} exists, and is not as `gptools crosses` left it. Move it, or choose another name.")
