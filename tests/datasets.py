"""Small `Dataset`s for tests of the methods."""

import pandas as pd

from gptools import split
from gptools.validation import Dataset


def dataset(g, y, *, groups=None, covariates=None, folds=3, test_samples=None):
    drawn = split.draw_split(y.index, groups=groups, folds=folds, test_samples=test_samples).loc[y.index]
    samples = drawn.assign(phenotype=y, weight=1.0, group="all" if groups is None else groups, cluster="all")
    fill = g.select(samples=samples.index[samples["set"] == "training"]).means
    return Dataset(g.filled(fill), samples, pd.DataFrame(index=y.index) if covariates is None else covariates)
