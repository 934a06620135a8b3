"""The other traits that a panel also serves."""

from collections.abc import Callable

from gptools.study.inputs import Study
from gptools.study.phenotypes import trait_phenotypes
from gptools.training import Training


def panel_traits(study: Study, trait: str) -> Callable[[Training], dict[str, Training]]:
    """A function that adds, to some samples of `trait`, those same samples' records of the panel's other traits."""
    names = [study.trait_named(name) for name in study.parameters.panel.traits]
    others = {name: trait_phenotypes(study, name) for name in names if name != trait} if trait in names else {}

    def trainings(training: Training) -> dict[str, Training]:
        return {trait: training} | {
            name: Training.of(
                training.genotypes,
                other.samples["phenotype"],
                covariates=other.covariates,
                sample_weight=other.samples["weight"],
                groups=other.samples["unit"],
            )
            for name, other in others.items()
        }

    return trainings
