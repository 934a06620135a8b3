"""RRB forward selection against the same loop on rrBLUP, one thread each.

Rice runs R's whole loop on the reference's fold 1. For the mice, R's time is estimated from a sample of its fits.
Our time is that of all folds divided by their number, and includes reading the genotypes.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ONE_THREAD, rice_height, run_r, shared, show, timed

import gptools
from gptools._numerics.folds import draw_folds, draw_held_out

SAMPLED_FITS = 30


def mice() -> tuple[gptools.Genotypes, pd.Series, pd.Index, pd.Series]:
    g = gptools.read_genotypes(shared() / "data/mice/mice.bed")
    y = gptools.read_phenotypes(shared() / "data/mice/phenotypes.csv")["Obesity.BodyLength"].dropna()
    y = y[~draw_held_out(len(y), 0.2)]
    return g, y, gptools.gwas.rank_markers(gptools.gwas.mlm(g, y)), pd.Series(draw_folds(len(y), 5), y.index)


def compare(name: str, g: gptools.Genotypes, y: pd.Series, ranking: pd.Index, folds: pd.Series) -> dict[str, object]:
    gptools.selection.forward_select(g, y, ranking[:50], folds=folds)  # loads the compiled code
    seconds, ours = timed(lambda: gptools.selection.forward_select(g, y, ranking, folds=folds))
    seconds /= len(ours.folds)
    kept, first = ours.trace.query("fold == 1")["rank"].to_numpy(int), ours.folds.iloc[0]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        g.select(samples=y.index, markers=ranking).filled().dosages().astype(float).tofile(folder / "dosages.bin")
        pd.DataFrame({"y": y, "valid": (folds[y.index] == 1).astype(int)}).to_csv(folder / "samples.tsv", sep="\t")
        if name == "rice":
            in_r, *kept_in_r = map(float, run_r("forward_rrb.R", folder, "loop").split())
            how = "whole loop, " + ("same markers" if kept_in_r == kept.tolist() else "OTHER MARKERS")
        else:
            ranks = ((np.arange(SAMPLED_FITS) + 0.5) * first["n_read"] / SAMPLED_FITS).astype(int)
            (folder / "sets").write_text("".join(" ".join(map(str, [*kept[kept < r], r])) + "\n" for r in ranks))
            in_r = np.mean(list(map(float, run_r("forward_rrb.R", folder, "sample", folder / "sets").split())))
            in_r, how = in_r * first["n_read"], f"estimated from {SAMPLED_FITS} fits"
    sizes = first[["n_training", "n_read", "n_kept"]].to_dict()
    return {"data": name, **sizes, "gptools_s": seconds, "rrBLUP_s": in_r, "ratio": in_r / seconds, "rrBLUP": how}


if __name__ == "__main__":
    sets = {"rice": rice_height, "mice": mice}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=list(sets))
    os.environ.update(ONE_THREAD)
    show([compare(name, *sets[name]()) for name in parser.parse_args().data])
