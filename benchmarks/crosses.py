"""Crosses, all on simulated lines: `sd`, `phases`, `programme`, `speed` and `size`; by default all.

Times are CPU seconds on one thread. For `speed`, GPTOOLS_PYBROPS names a Python that has PyBrOpS.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import simulated
from harness import ONE_THREAD, cpu_timed, measured, show

import gptools
from gptools import Genotypes, crosses, simulate
from gptools.models import RRBLUP

CM_PER_MB = simulate.CHROMOSOME_MORGANS * 1e8 / simulate.CHROMOSOME_BP
RUNS, CYCLES, LINES, CROSSES, QTL, H2 = 40, 15, 200, 10, 200, 0.5
PEER_LINES = 60


def lines(n: int, n_markers: int, seed: int = 1, **options: object) -> Genotypes:
    """On 10 chromosomes of 150 cM."""
    options = {"n_families": max(2, n // 10), "n_chromosomes": 10} | options
    return simulate.population(n_samples=n, n_markers=n_markers, seed=seed, **options).genotypes


def sd() -> None:
    """Predicted SDs against 20,000 simulated progeny a cross, with phases drawn for each. Three crosses a row."""
    rng, rows, n = np.random.default_rng(1), [], 20_000
    for ploidy, parents in (2, "inbred"), (2, "partly inbred"), (2, "outbred"), (4, "outbred"):
        g = lines(6, 60, n_families=6, n_chromosomes=3, ploidy=ploidy, inbred=parents != "outbred")
        dosages, effects = g.to_numpy(), rng.normal(size=60)
        if parents == "partly inbred":
            dosages[rng.random(dosages.shape) < 0.15] = 1
        g, linkage = Genotypes.from_numpy(dosages, markers=g.markers, ploidy=ploidy), crosses.genetic_map(g.markers, 5)
        alleles = np.arange(ploidy)[:, None] < dosages[:, None]
        for kind in ("dh", "ril") if parents == "inbred" else ("dh", "ril", "outbred"):
            predicted, errors = crosses.progeny_sd(g, effects, kind, linkage).to_numpy(), []
            for pair in [0, 3], [1, 4], [2, 5]:
                phased = rng.permuted(np.broadcast_to(alleles[pair], (n, 2, ploidy, 60)), axis=2)
                values = simulate.progeny(phased, linkage.gaps, kind, rng).sum(axis=1) @ effects
                errors.append(100 * abs(predicted[*pair] / values.std() - 1))
            rows.append({"ploidy": ploidy, "parents": parents, "progeny": kind, "largest_error_%": max(errors)})
    show(rows)


def phases() -> None:
    """Outbred families of parents with real phases and a model's effects: predicted over simulated SD, 30 crosses."""
    rng, rows = np.random.default_rng(1), []
    for ploidy, n_founders, n_markers in (2, 50, 1000), (2, 50, 10_000), (2, 8, 10_000), (4, 50, 10_000):
        base = lines(ploidy * n_founders, n_markers, n_families=ploidy * n_founders)
        linkage = crosses.genetic_map(base.markers, CM_PER_MB)
        founders = rng.permutation(base.to_numpy() > 0).reshape(n_founders, ploidy, -1)
        matings = np.array([rng.choice(n_founders, 2, replace=False) for _ in range(400)])
        plants = simulate.progeny(founders[matings], linkage.gaps, "outbred", rng)
        g = Genotypes.from_numpy(plants.sum(axis=1), markers=base.markers, ploidy=ploidy)
        effects = RRBLUP().fit(g, simulate.trait(g, n_qtl=100).phenotype).effects_
        gametes = (simulate.gametes(np.repeat(plants[[at]], 300, axis=0), linkage.gaps, rng) for at in range(60))
        real = np.sqrt(np.reshape([(some.sum(axis=1) @ effects).var() for some in gametes], (2, 30)).sum(axis=0))
        row = {"ploidy": ploidy, "founders": n_founders, "markers": n_markers}
        for name, coupling in ("equal", 1), ("ld", crosses.ld_coupling(g, effects, linkage)):
            ratio = np.diagonal(crosses.progeny_sd(g[:60], effects, "outbred", linkage, coupling=coupling), 30) / real
            row |= {name: ratio.mean(), f"{name}_sd": ratio.std()}
        rows.append(row)
    show(rows)


def _cycles(seed: int, planned: bool) -> tuple[list[float], float]:
    """Each cycle's gain in the founders' genetic SDs, and the largest loss of heterozygosity that a plan allowed."""
    rng, founders = np.random.default_rng(seed), lines(LINES, 1000 + QTL, seed)
    gaps, alleles = crosses.genetic_map(founders.markers, CM_PER_MB).gaps, founders.to_numpy() > 0
    is_qtl, true_effects = rng.permutation(1000 + QTL) < QTL, rng.normal(size=QTL)
    markers, base = founders.markers[~is_qtl], alleles[:, is_qtl] @ true_effects
    dosages, phenotypes, gains, losses = [], [], [], [0.0]
    for _ in range(CYCLES):
        dosages.append(2.0 * alleles[:, ~is_qtl])
        phenotypes.append(alleles[:, is_qtl] @ true_effects + rng.normal(0, base.std() * (1 / H2 - 1) ** 0.5, LINES))
        effects = RRBLUP().fit(np.vstack(dosages[-3:]), np.concatenate(phenotypes[-3:])).effects_
        if planned:
            g = Genotypes.from_numpy(dosages[-1], markers=markers)
            pairs = gptools.plan_crosses(g, effects, CROSSES, 0.1, CM_PER_MB)[["parent1", "parent2"]].to_numpy(int)
            losses.append(1 - dosages[-1][pairs.ravel()].var(axis=0).sum() / dosages[-1].var(axis=0).sum())
        else:
            best = rng.permutation(np.argsort(-dosages[-1] @ effects)[:CROSSES])
            pairs = np.column_stack([best, np.roll(best, 1)])
        alleles = simulate.gametes(alleles[np.repeat(pairs, LINES // CROSSES, axis=0)], gaps, rng)[:, 0]
        gains.append(((alleles[:, is_qtl] @ true_effects).mean() - base.mean()) / base.std())
    return gains, max(losses)


def programme() -> None:
    """Recurrent selection among doubled haploids: the plan, against a ring of crosses among the ten best lines."""
    planned, losses = zip(*(_cycles(seed, True) for seed in range(RUNS)), strict=True)
    planned, plain = np.array(planned), np.array([_cycles(seed, False)[0] for seed in range(RUNS)])
    ratio = planned.mean(axis=0) / plain.mean(axis=0)
    error = (planned - ratio * plain).std(axis=0, ddof=1) / RUNS**0.5 / plain.mean(axis=0)
    table = {"cycle": np.arange(CYCLES) + 1, "plan": planned.mean(axis=0), "ten_best": plain.mean(axis=0)}
    table |= {"more_gain_%": 100 * (ratio - 1), "standard_error_%": 100 * error}
    show(pd.DataFrame(table).iloc[[0, 2, 4, 9, 14]].to_dict("records"))
    print(f"The largest loss of heterozygosity in {RUNS * CYCLES} plans: {max(losses):.6f}")


def speed() -> None:
    """All crosses of 1,000 lines at 10,000 markers. PyBrOpS is timed on 20 and on 60 lines, and extrapolated."""
    g, effects = lines(1000, 10_000), np.random.default_rng(1).normal(size=10_000)
    rows, found = [], {}
    for kind in ("dh", "ril"):
        seconds, found[kind] = cpu_timed(lambda kind=kind: crosses.progeny_sd(g, effects, kind), repeats=3)
        rows.append({"job": f"all variances, {kind}", "seconds": seconds})
    rows.append(
        {"job": "a plan of 30", "seconds": cpu_timed(lambda: gptools.plan_crosses(g, effects, 30), repeats=2)[0]}
    )
    if python := os.environ.get("GPTOOLS_PYBROPS"):
        chrom, pos = (g.markers[name].to_numpy(np.int64) for name in ("chrom", "pos"))
        alleles = (g[:PEER_LINES].to_numpy() / 2).astype(np.int8)
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, name) for name in ("in.npz", "out.npz")]
            np.savez(files[0], alleles=alleles, effects=effects, chrom=chrom, pos=pos, morgans=pos * 1e-8)
            subprocess.run([python, Path(__file__).parent / "peers/with_pybrops.py", *files], check=True)
            peer = dict(np.load(files[1]))
        each = (peer["dh_seconds"] - peer["few_seconds"]) / (PEER_LINES * (PEER_LINES - 1) / 2 - 190)
        for row, kind in zip(rows, found, strict=False):
            pairs = np.triu_indices(len(peer[kind]), 1)
            row |= {"pybrops_seconds": each * 499_500, "ratio": each * 499_500 / row["seconds"]}
            row["largest_relative_difference"] = np.abs(
                found[kind].to_numpy()[pairs] ** 2 / peer[kind][pairs] - 1
            ).max()
    show(rows)


def size() -> None:
    """A plan of 30 from a bed file, as a whole process."""
    script = (
        "import sys, time, numpy as np, gptools; g = gptools.read_genotypes(sys.argv[1]); "
        "gptools.plan_crosses(g, np.random.default_rng(1).normal(size=len(g.markers)), 30); print(time.process_time())"
    )
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for n, n_markers in (10_000, 10_000), (500, 2_000_000):
            usage = measured(
                sys.executable, "-c", script, f"{simulated.files(Path(folder), n, n_markers, inbred=True)}.bed"
            )
            rows.append({"lines": n, "markers": n_markers, "seconds": float(usage.output), "peak_gb": usage.peak_gb})
    show(rows)


if __name__ == "__main__":
    if not ONE_THREAD.items() <= os.environ.items():
        sys.exit(subprocess.run([sys.executable, *sys.argv], env=os.environ | ONE_THREAD, check=False).returncode)
    parts = {part.__name__: part for part in (sd, phases, programme, speed, size)}
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name].__doc__}", flush=True)
        parts[name]()
