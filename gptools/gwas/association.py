"""What both GWAS methods do before and after their scans."""

from collections.abc import Callable

import pandas as pd

from gptools._util.errors import InputError
from gptools._util.parallel import serial_blas
from gptools.gwas.classes import scan_classes
from gptools.gwas.scan import Scan
from gptools.training import Training


@serial_blas()
def associate(method: Callable[[Training], Scan], training: Training) -> pd.DataFrame:
    """Run a method and tabulate it. A trait in text has classes, and the table then names each test's class."""
    markers, extra = training.genotypes.markers, {}
    if len(set(training.y)) < 2:
        raise InputError("The trait has the same value in every sample, so no marker can be associated with it.")
    if training.has_classes:
        effect, se, score, extra["class"] = scan_classes(method, training)
    else:
        result = method(training.numeric())
        effect, se, score = result.effect, result.se, result.neg_log10_p()
    tests = {"p": 10**-score, "neg_log10_p": score, "effect": effect, "se": se}
    return markers[["chrom", "pos"]].reset_index().assign(**tests, effect_allele=markers["alt"].array, **extra)
