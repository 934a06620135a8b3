"""Design a panel for one trait or several, and the models that score it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gptools import ld, models
from gptools._util.errors import InputError, examples
from gptools._util.parallel import parallel_map
from gptools.genotypes import Genotypes, genome_order
from gptools.genotypes.alleles import unnamed_alleles
from gptools.models.backups import Backups
from gptools.models.base import GenomicModel
from gptools.panel.search import Order, choose
from gptools.training import BySample, Training

LARGEST_PANEL = 10_000
SUPPLY_ALLELES = (
    "Before ordering, give the genotypes a map with the columns ref and alt (the counted allele), and design the "
    "panel again."
)


@dataclass(frozen=True)
class Panel:
    table: pd.DataFrame
    """In genome order: marker, chrom, pos, ref, alt, priority, effect, favourable_allele, backup, backup_r2, and a
    note where alleles are unknown."""
    models: dict[str, GenomicModel]
    """For each trait, a model that needs only the panel's markers."""

    @property
    def markers(self) -> list[str]:
        """Best first: any first part of the list is the panel of that size."""
        return self.table.sort_values("priority")["marker"].tolist()

    def predict(self, g: Genotypes) -> pd.Series | pd.DataFrame:
        """Predict from the panel's markers alone.

        Parameters
        ----------
        g
            New genotypes, which are harmonised with the panel. A backup stands in wherever its marker has no call.

        Returns
        -------
        pandas.Series or pandas.DataFrame
            By sample; a column for each trait if there are several.
        """
        harmonised = next(iter(self.models.values())).harmonised(g)
        columns = {trait: model.predict(harmonised.genotypes) for trait, model in self.models.items()}
        return pd.DataFrame(columns, g.samples).squeeze(axis="columns")


@dataclass(frozen=True)
class _Teacher:
    """A trait's all-marker model: one for a number, or one for each class's indicator."""

    training: Training
    classes: list[str]
    effects: np.ndarray
    """Markers x those models."""
    centre: float
    """The prediction for the average training line."""
    spread: float
    """The standard deviation of the genetic values."""

    @classmethod
    def of(cls, training: Training, seed: int) -> _Teacher:
        classes = np.unique(training.y).tolist() if training.has_classes else []
        classes = classes[1:] if len(classes) == 2 else classes
        targets = [training.replace(y=(training.y == name).astype(float)) for name in classes] or [training]
        fitted = list(parallel_map(lambda one: models.BayesianRegression(random_state=seed).fit_training(one), targets))
        effects = np.column_stack([model.effects_ for model in fitted])
        values = training.genotypes.sample_sums(effects)
        spread = np.sqrt(values.var(axis=0).sum()) or 1.0
        return cls(training, classes, effects, float(fitted[0].expected_value_), spread)

    def student(self, positions: np.ndarray, effects: np.ndarray, seed: int) -> GenomicModel:
        """The model on a panel's markers. That of a number agrees with its teacher on the average line."""
        training = self.training.on_markers(positions)
        if self.classes:
            return class_model(seed).fit_training(training)
        return models.RRBLUP.from_effects(training.genotypes, effects[:, 0], self.centre)


def class_model(seed: int) -> GenomicModel:
    """What predicts classes from a panel. They often rest on dominance and epistasis, which a sum of effects misses."""
    return models.RandomForestClassifier(n_trees=500, random_state=seed)


@dataclass(frozen=True)
class Design:
    """Markers in their order of choice, from which a panel of any size up to their number is cut."""

    genotypes: Genotypes
    teachers: dict[str, _Teacher]
    seed: int
    order: Order
    allowed: np.ndarray

    @classmethod
    def of(
        cls,
        trainings: Mapping[str, Training],
        size: int,
        *,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        seed: int = 1,
    ) -> Design:
        """The traits share their markers and imputed values. The first one's samples stand for the lines to come."""
        g = next(iter(trainings.values())).genotypes
        forced, banned = g.select(markers=dict.fromkeys(include)).markers.index, pd.Index(list(exclude), dtype="str")
        if len(both := forced.intersection(banned)):
            raise InputError(f"Some markers are both to be included and to be excluded: {examples(both)}.")
        if not max(1, len(forced)) <= size <= LARGEST_PANEL:
            raise InputError(
                f"A panel of {size:,} markers cannot be designed: its size is from {max(1, len(forced)):,} "
                f"(at least the markers to be included) to {LARGEST_PANEL:,}."
            )
        allowed = ~g.markers.index.isin(banned)
        if not allowed.any():
            raise InputError("Every marker is excluded, so no panel can be designed.")

        teachers = {trait: _Teacher.of(training, seed) for trait, training in trainings.items()}
        targets = np.hstack([teacher.effects / teacher.spread for teacher in teachers.values()])  # Traits count alike.
        order = choose(g, targets, size, include=g.markers.index.get_indexer(forced), allowed=allowed)
        return cls(g, teachers, seed, order, allowed)

    def effects(self, size: int) -> dict[str, np.ndarray]:
        """For each trait, the effects of the first `size` markers: a column, or one for each class."""
        edges = np.cumsum([teacher.effects.shape[1] for teacher in self.teachers.values()])[:-1]
        parts = zip(self.teachers.items(), np.hsplit(self.order.effects(size), edges), strict=True)
        return {trait: part * teacher.spread for (trait, teacher), part in parts}

    def models(self, size: int) -> dict[str, GenomicModel]:
        """Each trait's model on the first `size` markers."""
        positions, effects = self.order.positions[:size], self.effects(size)
        return {trait: one.student(positions, effects[trait], self.seed) for trait, one in self.teachers.items()}

    def panel(self, size: int, *, lower_is_better: Iterable[str] = ()) -> Panel:
        positions = self.order.positions[:size]
        table = self.genotypes.markers.iloc[positions].assign(priority=np.arange(len(positions)) + 1)
        for number, (trait, effects) in enumerate(self.effects(size).items()):
            suffix = f"_{trait}" if number else ""
            if classes := self.teachers[trait].classes:
                table[[f"effect{suffix}_{name}" for name in classes]] = effects
            else:
                good = (effects[:, 0] > 0) != (trait in lower_is_better)
                table[f"effect{suffix}"] = effects[:, 0]
                table[f"favourable_allele{suffix}"] = table["alt"].fillna("alt").where(good, table["ref"].fillna("ref"))
        table[["backup", "backup_r2"]] = ld.best_proxies(self.genotypes, positions, self.allowed)
        if (unknown := unnamed_alleles(table)).any():
            table["note"] = np.where(unknown, f"Alleles unknown. {SUPPLY_ALLELES}", "")
        fitted = self.models(size)
        backups = Backups.fitted(self.genotypes, positions, table["backup"]) if table["backup"].count() else None
        for model in fitted.values():
            model.backups_ = backups
        return Panel(table.iloc[genome_order(table)].reset_index(), fitted)


def design_panel(
    g: Genotypes,
    y: pd.Series | pd.DataFrame,
    *,
    size: int = 384,
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    lower_is_better: Iterable[str] = (),
    covariates: BySample | None = None,
    sample_weight: BySample | None = None,
    seed: int = 1,
) -> Panel:
    """Choose the `size` markers (or all, if there are fewer) that best reproduce an all-marker model of `y`.

    Parameters
    ----------
    g, y, covariates, sample_weight
        As for `Training.of`. A DataFrame `y` gives one panel for all its traits.
    include, exclude
        Markers that must, and must not, be on the panel.
    lower_is_better
        The traits whose favourable allele lowers them.
    seed
        Of the all-marker model's Markov chain.

    Returns
    -------
    Panel
        The order sheet, and each trait's model on those markers.
    """
    if isinstance(y, pd.DataFrame):
        traits = {str(name): values for name, values in y.items()}
    else:
        traits = {str(getattr(y, "name", None) or "prediction"): y}
    if len(traits) > 1:
        g = g.filled(g.select(samples=g.samples.intersection(y.dropna(how="all").index)).filled().fill)
    extras = {"covariates": covariates, "sample_weight": sample_weight}
    trainings = {name: Training.of(g, values, **extras) for name, values in traits.items()}
    design = Design.of(trainings, size, include=include, exclude=exclude, seed=seed)
    return design.panel(size, lower_is_better=list(lower_is_better))
