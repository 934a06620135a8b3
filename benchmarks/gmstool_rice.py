"""GMStool's three rice traits over several test splits: test r by marker set and model.

Selection is the paper's: RRB and BTS, 3 folds. The final models run on the standard budget, with 10 repeats.
"""

import argparse

import pandas as pd
from harness import show
from real_traits import drawn_study, read

from gptools import gwas, metrics, models, selection

TRAITS = ("Flowering time at Arkansas", "Protein content", "Plant height")
FINAL_MODELS = {
    "RRB": models.RRBLUP(),
    "RF": models.RandomForest(max_markers=5000),
    "DNN": models.Network(**models.networks.STANDARD_SETTINGS["gmstool_dnn"]),
    "CNN": models.Network(**models.networks.STANDARD_SETTINGS["gmstool_cnn"]),
}


def one_split(trait: str, seed: int) -> pd.DataFrame:
    g, table = read("rice")
    data = drawn_study(g, table[trait], seed=seed, folds=3)
    ranking = gwas.rank_markers(gwas.mlm(data.genotypes, data.y))
    chosen = selection.forward_select(
        data.genotypes, data.y, ranking, method="both", folds=data.samples["fold"], seed=seed
    )
    selected, baselines = chosen.marker_sets(), selection.top_shares(ranking, [3]) | {"all": None}
    ridge = [
        data.test.predictions(data.test.fit(models.GBLUP(), on), "GBLUP", name)
        for name, on in (selected | baselines).items()
    ]
    final = selection.fit_final_models(data, FINAL_MODELS, selected, repeats=10, seed=seed)
    others = selection.fit_final_models(data, FINAL_MODELS, {"all": None}, repeats=1, seed=seed)
    scores = metrics.score(pd.concat([*ridge, final.held_out, others.held_out]).query("split == 'test'"))
    return scores.assign(trait=trait, seed=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=5)
    seeds = range(1, parser.parse_args().splits + 1)
    for trait in TRAITS:
        scores = pd.concat(one_split(trait, seed) for seed in seeds)
        r, gap = (scores[scores["metric"] == metric] for metric in ("r", "r_minus_gblup"))
        table = r.pivot_table(index=["trait", "marker_set"], columns="model", values="value", sort=False)
        ridge = gap[gap["model"] == "GBLUP"].groupby(["trait", "marker_set"])
        table = table.assign(markers=ridge["n_markers"].mean(), gain=ridge["value"].mean(), se=ridge["value"].sem())
        show(table.reset_index().to_dict("records"))
        errors = gap.pivot_table(index="marker_set", columns="model", values="value", aggfunc="sem", sort=False)
        print(f"Standard errors of the differences from GBLUP: {errors.max().max():.3f} at most", flush=True)
