"""The traits that share a panel."""

from collections.abc import Callable

from gptools.study.inputs.phenotypes import trait_phenotypes
from gptools.study.inputs.study import Study
from gptools.training import Training
from gptools.validation import Dataset, Holdout


def panel_traits(study: Study, trait: str, data: Dataset) -> Callable[[Holdout | None], dict[str, Training]]:
    """A function that gives each trait's samples to learn from: all but a holdout's and the test set, or else all."""
    names = [study.records.trait_named(name) for name in study.parameters.panel.traits]
    others = {name: trait_phenotypes(study, name) for name in names if name != trait} if trait in names else {}

    def trainings(holdout: Holdout | None) -> dict[str, Training]:
        found = {trait: holdout.training if holdout else data.everyone}
        for name, other in others.items():
            samples = other.samples
            if holdout:
                held = data.samples.loc[holdout.held.intersection(data.y.index), "unit"]
                samples = samples[(samples["set"] == "training") & ~samples["unit"].isin(held)]
            found[name] = Training.of(
                data.genotypes,
                samples["phenotype"],
                covariates=other.covariates,
                sample_weight=samples["weight"],
                groups=samples["unit"],
                error_variance=samples["error_variance"],
            )
        return found

    return trainings
