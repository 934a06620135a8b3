"""Single-step against GBLUP on the genotyped lines alone, its reliabilities, its size, and the check of parents.

Usage: python single_step.py [simulated] [potato] [parents] [large]
"""

import resource
import sys
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from harness import cpu_timed, shared, show

import gptools
from gptools import io, trials
from gptools._numerics.folds import draw_folds
from gptools.models import GBLUP, SingleStep
from gptools.pedigree import check_parents, simulate

KINDS = {"outbred": {}, "tetraploid": {"ploidy": 4}, "inbred lines": {"inbred": True}}
REPEATS = 60


def simulated() -> None:
    """Four generations of 200, of which 35% are genotyped; the last has no phenotypes."""
    accuracies, reliabilities = [], []
    for kind, settings in KINDS.items():
        runs = []
        for seed in range(REPEATS):
            made = simulate(**settings, seed=seed)
            g, y = made.genotypes, made.phenotype[made.generation < 3]
            model = SingleStep(made.pedigree).fit(g, y)
            lines = model.lines_.assign(raised=model.blend_ > 0.05)
            lines["truth"] = made.breeding_value - made.breeding_value[y.index].mean()
            lines["pedigree_blup"] = SingleStep(made.pedigree, blend=1).fit(g, y).breeding_values_
            lines["gblup"] = pd.Series(GBLUP().fit(g, y).predict(g), g.samples)
            runs.append(lines.assign(seed=seed))
        lines = pd.concat(runs)
        candidates = lines[lines["genotyped"] & ~lines["phenotyped"]]
        r = candidates.groupby("seed")[["truth", "gblup", "pedigree_blup", "breeding_value"]].corr()["truth"].unstack()
        gain = r["breeding_value"] - r["gblup"]
        means = r.drop(columns="truth").mean().rename({"breeding_value": "single_step"})
        accuracies.append({"kind": kind, **means, "gain": gain.mean(), "its SE": gain.sem()})
        accuracies[-1]["blend raised"] = lines["raised"].mean()
        for (genotyped, phenotyped), some in lines.groupby(["genotyped", "phenotyped"]):
            reliabilities.append({"kind": kind, "genotyped": genotyped, "phenotyped": phenotyped, **calibration(some)})
    show(accuracies)
    show(reliabilities)


def calibration(lines: pd.DataFrame) -> dict[str, float]:
    return {"stated": lines["reliability"].mean(), "realised": lines["breeding_value"].corr(lines["truth"]) ** 2}


def potato() -> None:
    """The Wisconsin trials: predictive ability for genotyped clones, in five draws of five folds."""
    folder = shared() / "data/potato_trials"
    pedigree, g = gptools.read_pedigree(folder / "pedigree.csv"), gptools.read_genotypes(folder / "genotypes.csv.gz")
    plots = pd.concat(io.read_records(path, "id") for path in sorted(folder.glob("wisconsin_*.csv")))
    plots["expt"] = plots["expt"].fillna("only")  # 2020 had a preliminary and an advanced trial.
    warnings.filterwarnings("ignore", ".*neither the pedigree nor the genotypes")
    models, rows = {"gblup": GBLUP(), "single_step": SingleStep(pedigree)}, []
    for trait in "total.yield", "vine.maturity", "fry.color":
        clones, parts = plots.index[plots[trait].notna()].unique().intersection(g.samples), []
        for seed in range(5):
            fold = draw_folds(len(clones), 5, seed=seed)
            for held in (clones[fold == number] for number in range(1, 6)):
                trial = trials.adjust_means(plots, trait, environment=["env", "expt"], held_out=held, genotypes=g)
                part = trial.means[held].to_frame("observed")
                for name, model in models.items():
                    model.fit(g, trial.means.drop(held), trial.weights, error_variance=trial.error_variances)
                    part[name] = model.predict(g.select(samples=held))
                parts.append((part - part.mean()) / part.std(ddof=0))
        scores = pd.concat(parts)
        shares = scores[list(models)].mul(scores["observed"], axis=0).groupby(level=0).mean()  # Each clone's part in r
        gain = shares["single_step"] - shares["gblup"]
        rows.append({"trait": trait, "clones": len(clones), **shares.mean(), "gain": gain.mean(), "its SE": gain.sem()})
    show(rows)


def parents() -> None:
    """One parent of 5% of the genotyped lines is replaced by another of its generation. 1% of calls are redrawn."""
    rows = []
    for share in 1, 0.5:
        for kind, settings in KINDS.items():
            counts = []
            for seed in range(100, 105):
                made, rng = simulate(**settings, genotyped=share, seed=seed), np.random.default_rng(seed)
                calls = made.genotypes.source.copy()
                redrawn = rng.random(calls.shape) < 0.01
                calls[redrawn] = rng.integers(made.genotypes.ploidy + 1, size=redrawn.sum())
                counts.append(planted(made.pedigree, replace(made.genotypes, source=calls), made.generation, rng))
            rows.append({"kind": kind, "genotyped": share, **pd.DataFrame(counts).sum()})
    folder = shared() / "data/potato_trials"
    pedigree, g = gptools.read_pedigree(folder / "pedigree.csv"), gptools.read_genotypes(folder / "genotypes.csv.gz")
    counts = [planted(pedigree, g, pd.Series(0, pedigree.index), np.random.default_rng(seed)) for seed in range(10)]
    show([*rows, {"kind": "real potatoes", **pd.DataFrame(counts).sum()}])


def planted(truth: pd.DataFrame, g: gptools.Genotypes, cohort: pd.Series, rng: np.random.Generator) -> dict[str, int]:
    crossed, pedigree, changed = truth.dropna(), truth.copy(), []
    lines = crossed.index.intersection(g.samples)
    for line in rng.choice(lines, len(lines) // 20, replace=False):
        role, others = rng.choice(truth.columns), crossed[cohort[crossed.index] == cohort[line]].to_numpy().ravel()
        earlier = pedigree.index[: pedigree.index.get_loc(line)]  # So that no loop arises
        pedigree.loc[line, role] = rng.choice(earlier.intersection(others).difference(truth.loc[line]))
        changed.append((line, role))
    check = check_parents(pedigree, g)
    found = check.contradicted.set_index(["sample", "role"])["likelier"].str.split(", ").str[0]
    hits = [key for key in changed if key in found.index]
    seen = [key for key in changed if pedigree.loc[key] in g.samples]
    return {
        "checked": check.n_checked,
        "planted": len(changed),
        "found": len(hits),
        "with genotypes": len(seen),
        "of those found": len({*seen} & {*hits}),
        "true one genotyped": sum(truth.loc[key] in g.samples for key in hits),
        "named first": sum(found[key] == truth.loc[key] for key in hits),
        "false alarms": len(found) - len(hits),
    }


def large() -> None:
    """Ten generations of 10,000 from 500 parents each; 5,000 lines have 5,000 markers, and 90,000 a phenotype."""
    rows = []
    for qtl_genotyped, blend in (True, "auto"), (False, 0.05), (False, "auto"):
        sizes = {"per_generation": 10_000, "generations": 10, "n_parents": 500, "n_markers": 5000}
        made = simulate(**sizes, genotyped=0.05, qtl_genotyped=qtl_genotyped)
        model, y = SingleStep(made.pedigree, blend=blend), made.phenotype[made.generation < 9]
        seconds = cpu_timed(partial(model.fit, made.genotypes, y))[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        row = {"QTL genotyped": qtl_genotyped, "blend": model.blend_, "CPU s": seconds, "peak GB": peak}
        for key, some in model.lines_.assign(truth=made.breeding_value).groupby(["genotyped", "phenotyped"]):
            rows.append({**row, "genotyped": key[0], "phenotyped": key[1], **calibration(some)})
    show(rows)
    print(f"The check of parents takes {cpu_timed(lambda: check_parents(made.pedigree, made.genotypes))[0]:.0f} s.")


if __name__ == "__main__":
    for part in simulated, potato, parents, large:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n{part.__doc__}")
            part()
