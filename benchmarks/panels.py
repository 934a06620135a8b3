"""Designed panels against all-marker GBLUP, and on rice against GMStool's RRB set; and the time to design one."""

import argparse

import numpy as np
import pandas as pd
from accuracy import dataset, drawn, reference_folds
from harness import rice_height, show, timed

import gptools
from gptools._util.parallel import parallel_map
from gptools.metrics import correlation
from gptools.panel.design import Design
from gptools.training import Training

SIZES = (96, 384)


def cross_validate(name: str, trait: str, fold: pd.Series) -> dict[str, object]:
    g, table = dataset(name)

    def one(number: int) -> dict[str, float]:
        y, target = table[trait][fold.index[fold != number]], table[trait][fold.index[fold == number]]
        training, new = Training.of(g, y), g.select(samples=target.index)
        design = Design.of({trait: training}, max(SIZES))
        fitted = {"all": gptools.models.GBLUP().fit_training(training)}
        fitted |= {str(size): design.models(size)[trait] for size in SIZES}
        sizes = {}
        if name == "rice":
            markers = gptools.selection.forward_select(g, y, gptools.gwas.rank_markers(gptools.gwas.mlm(g, y))).markers
            fitted["gmstool"], sizes["gmstool_markers"] = (
                gptools.models.RRBLUP().fit(g.select(markers=markers), y),
                len(markers),
            )
        return {label: correlation(target.to_numpy(), model.predict(new)) for label, model in fitted.items()} | sizes

    return {"dataset": name, "trait": trait, **pd.DataFrame(parallel_map(one, np.unique(fold))).mean()}


def speed() -> None:
    g, y, ranking, _ = rice_height()
    jobs = {
        "design a panel of 384": lambda: gptools.design_panel(g, y, size=384),
        "5-fold RRB selection": lambda: gptools.selection.forward_select(g, y, ranking, folds=5),
    }
    show([{"job": name, "seconds": timed(job, repeats=3)[0]} for name, job in jobs.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", nargs="?", default="reference", choices=["reference", "fresh", "speed"])
    what = parser.parse_args().what
    if what == "speed":
        speed()
    else:
        folds = {key: fold if what == "reference" else drawn(*key, 7, 1)[0] for key, fold in reference_folds().items()}
        table = pd.DataFrame(cross_validate(*key, fold) for key, fold in folds.items())
        means = {"all traits": table, "rice": table[table["dataset"] == "rice"]}
        show(
            table.to_dict("records")
            + [{"dataset": name, **part.mean(numeric_only=True)} for name, part in means.items()]
        )
        print({size: f"{table[str(size)].mean() / table['all'].mean():.1%} of GBLUP's r" for size in SIZES})
