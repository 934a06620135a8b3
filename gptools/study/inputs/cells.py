"""A study's table of lines x environments."""

import pandas as pd

from gptools._util.errors import InputError
from gptools.environments import ALL, Environments, environment_means
from gptools.mixed.additive import across_families, covariate_effects
from gptools.study.inputs.environments import USED, environment_plots, environment_verdicts, named_targets
from gptools.study.inputs.study import Study
from gptools.validation import Dataset


def trait_environments(study: Study, trait: str, data: Dataset) -> Environments:
    """The usable lines' means in each environment, less the effects of their covariates other than families.

    Blocks and covariates are estimated without the test lines.
    """
    p, split = study.parameters, study.samples.split
    plots, trials, names = environment_plots(study.records, trait)
    verdict = environment_verdicts(study.records, trait, study.genotypes.samples)
    found = environment_means(
        plots[(verdict[names] == USED).to_numpy()],
        trait,
        trials,
        by=p.environments.by,
        blocks=p.blocks,
        held_out=split.index[split["set"] == "test"],
        genotypes=data.genotypes,
    )
    everyone = across_families(data.everyone)
    samples = everyone.genotypes.samples
    effects = covariate_effects(everyone.take(samples.isin(data.y.index)), everyone.covariates)
    cells = found.cells.reindex(samples).sub(pd.Series(effects, samples), axis=0).rename_axis("sample")
    verdict[cells.columns[cells.count() == 0]] = "none of its lines passed the filters"
    cells = cells.dropna(how="all").dropna(how="all", axis=1)
    if cells.shape[1] < 2:
        raise InputError(f'The filters of `qc` leave "{trait}" with lines in fewer than two environments.')
    wanted = {ALL: list(cells), **named_targets(study.records, trait, study.genotypes.samples)}
    targets = {name: [one for one in members if one in cells] for name, members in wanted.items()}
    empty = pd.Series(
        {name: "a target without a usable environment" for name in targets if not targets[name]}, dtype="str"
    )
    targets = {name: members for name, members in targets.items() if members}
    return Environments(cells, found.plots.loc[cells.columns], targets, pd.concat([verdict[verdict != USED], empty]))
