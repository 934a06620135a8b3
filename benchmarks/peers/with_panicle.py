"""PANICLE's GWAS from a bed file: JOB STEM CALLS. Prints the seconds of the last call, and saves its p-values."""

import sys
import time

import joblib
import numpy as np
import pandas as pd
import panicle

job, stem, calls = sys.argv[1:]
for _ in range(int(calls)):
    start = time.perf_counter()
    g, samples, positions = panicle.load_genotype_file(f"{stem}.bed")
    y = pd.read_csv(f"{stem}.tsv", sep="\t", index_col=0)["y"][samples].to_numpy()
    phenotypes, options = np.column_stack([np.arange(len(y)), y]), {"cpu": joblib.cpu_count(), "verbose": False}
    kinship, eigen = panicle.PANICLE_K_VanRaden(g, return_eigen=True, **options)
    components = eigen["eigenvecs"][:, np.argsort(-eigen["eigenvals"])[:3]].astype(float)
    if job == "mlm":
        result = panicle.PANICLE_MLM(phenotypes, g, K=kinship, eigenK=eigen, CV=components, **options)
    else:
        result = panicle.PANICLE_FarmCPU(phenotypes, g, positions, CV=components, method_bin="static", **options)
    seconds = time.perf_counter() - start
np.save("panicle.npy", result.pvalues)
print(seconds)
