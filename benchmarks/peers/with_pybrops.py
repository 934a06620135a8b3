"""The variances of crosses by PyBrOpS, which needs Python 3.11 and NumPy 1. Arguments: an input and an output .npz."""

import sys
import time

import numpy as np
from pybrops.model.gmod.DenseAdditiveLinearGenomicModel import DenseAdditiveLinearGenomicModel
from pybrops.model.vmat.DenseTwoWayDHAdditiveGeneticVarianceMatrix import DenseTwoWayDHAdditiveGeneticVarianceMatrix
from pybrops.popgen.gmap.HaldaneMapFunction import HaldaneMapFunction
from pybrops.popgen.gmat.DensePhasedGenotypeMatrix import DensePhasedGenotypeMatrix

given, results = np.load(sys.argv[1]), {}
model = DenseAdditiveLinearGenomicModel(np.zeros((1, 1)), None, given["effects"][:, None])
for name, n, selfings in (("few", 20, 0), ("dh", len(given["alleles"]), 0), ("ril", 20, np.inf)):
    lines = DensePhasedGenotypeMatrix(
        np.stack([given["alleles"][:n]] * 2),
        vrnt_chrgrp=given["chrom"],
        vrnt_phypos=given["pos"],
        vrnt_genpos=given["morgans"],
    )
    lines.group_vrnt()
    start = time.process_time()
    found = DenseTwoWayDHAdditiveGeneticVarianceMatrix.from_algmod(model, lines, 1, 1, selfings, HaldaneMapFunction())
    results |= {name: found.mat[..., 0], f"{name}_seconds": time.process_time() - start}
np.savez(sys.argv[2], **results)
