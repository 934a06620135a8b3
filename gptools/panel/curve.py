"""Predictive ability against panel size, with every panel designed again for each held-out set."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from gptools import gwas, models
from gptools._util.parallel import parallel_map
from gptools._util.progress import progress
from gptools.genotypes import genome_order
from gptools.panel.design import Design, class_model
from gptools.training import Training
from gptools.validation import Holdout

DESIGNED = "Designed panel"


def size_curve(
    holdouts: Sequence[Holdout],
    sizes: Iterable[int],
    *,
    sharing: Callable[[Holdout], dict[str, Training]] | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    seed: int = 1,
) -> pd.DataFrame:
    """Compare designed, GWAS-top, evenly spaced and random panels of several sizes.

    Parameters
    ----------
    holdouts
        Each panel is designed again on each one's training samples.
    sizes
        Numbers of markers.
    sharing
        Gives, for a holdout, the `Training` of every trait on the panel, the scored trait first.
    include, exclude, seed
        As for `design_panel`. Only the designed panel follows `include` and `exclude`.

    Returns
    -------
    pandas.DataFrame
        The held-out predictions of every panel.
    """
    names = holdouts[0].training.genotypes.markers.index
    available, allowed = len(names), int((~names.isin(exclude)).sum())
    sizes = sorted({min(size, allowed) for size in sizes if size >= len(include)})

    def one(holdout: Holdout) -> pd.DataFrame:
        training = holdout.training
        g = training.genotypes
        traits = sharing(holdout) if sharing else {"": training}
        design = Design.of(traits, sizes[-1], include=include, exclude=exclude, seed=seed)
        along = names[genome_order(g.markers)]
        ranking = shuffled = names[np.random.default_rng([seed, holdout.fold]).permutation(available)]
        if len(set(training.y)) > 1:  # A rare class may lie wholly in the held-out fold.
            scan = gwas.mlm(
                g,
                training.y,
                covariates=training.covariates,
                sample_weight=training.weight,
                error_variance=training.error_variance,
            )
            ranking = gwas.rank_markers(scan)
        rows, rival_model = [], class_model(seed) if training.has_classes else models.GBLUP()
        for size in sizes:
            rivals = {
                "GWAS top": ranking[:size],
                "Evenly spaced": along[(2 * np.arange(size) + 1) * available // (2 * size)],
                "Random": shuffled[:size],
            }
            fitted = {DESIGNED: next(iter(design.models(size).values()))}
            fitted |= {name: holdout.fit(rival_model, markers) for name, markers in rivals.items()}
            rows += [holdout.predictions(model, name, f"{size} markers") for name, model in fitted.items()]
        return pd.concat(rows)

    return pd.concat(progress(parallel_map(one, holdouts), label="Designing panels", total=len(holdouts)))
