"""Imputation: accuracy and CPU time beside Beagle, other data, planted faults, and growth.

Name parts to run only those. All run on one thread. Debian's `beagle`, with its defaults, takes a quarter of an hour.
"""

import gzip
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import simulated
from harness import ONE_THREAD, cpu_timed, measured, shared, show

import gptools
from gptools import Genotypes
from gptools.imputation import contradicted_markers, impute_with_accuracy
from gptools.imputation.calls import evenly, hide
from gptools.simulate import population

FILES = {
    "mice": ("mice/mice.bed", None),
    "rice": ("rice/rice.bed", None),
    "soynam": ("soynam/genotypes.csv.gz", "soynam/map.csv"),
    "potato": ("potato/genotypes.csv", None),
    "maize": ("maize/mdp_genotype.hmp.txt", None),
    "wheat": ("wheat/genotypes.csv", None),
}
PANEL = 384


@cache
def data(name: str) -> Genotypes:
    calls, map_ = (file and shared() / "data" / file for file in FILES[name])
    return gptools.read_genotypes(calls, map_)


def without(g: Genotypes, hidden: np.ndarray) -> Genotypes:
    return replace(masked := hide(g, hidden), source=masked.calls())


def r2(dosages: np.ndarray, g: Genotypes, hidden: np.ndarray) -> float:
    truth = g.dosages()
    scored = hidden & ~np.isnan(truth)
    errors = ((guess - truth)[scored].astype(float) ** 2 for guess in (dosages, hide(g, hidden).means[:, None]))
    return 1 - next(errors).sum() / next(errors).sum()


def beagle(g: Genotypes) -> tuple[float, np.ndarray]:
    """Beagle's CPU seconds and its calls."""
    with tempfile.TemporaryDirectory() as folder:
        vcf, out = Path(folder, "in.vcf"), Path(folder, "out")
        sites = g.markers[["chrom", "pos"]].assign(ID=g.markers.index, REF="A", ALT="C", QUAL=".", FILTER=".", INFO=".")
        sites = sites.assign(FORMAT="GT").rename(columns={"chrom": "#CHROM", "pos": "POS"})
        calls = np.array(["0/0", "0/1", "1/1", "./."])[g.calls().clip(-1)]
        table = sites.join(pd.DataFrame(calls, sites.index).add_prefix("s"))
        vcf.write_text("##fileformat=VCFv4.2\n" + table.to_csv(sep="\t", index=False))
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(["beagle", f"gt={vcf}", f"out={out}", "nthreads=1"], check=True, stdout=subprocess.DEVNULL)
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        with gzip.open(f"{out}.vcf.gz", "rt") as lines:
            rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return seconds, np.array([[call.count("1") for call in row[9:]] for row in rows])


def peer(*names: str) -> None:
    """The reference's masks of the first three chromosomes."""
    rows = []
    for name in names or ("mice", "rice", "soynam"):
        masks = np.load(shared() / f"reference/imputation/{name}.npz")
        g = data(name).select(samples=masks["samples"], markers=masks["markers"])
        for kind in "scattered", "low_density":
            masked = without(g, hidden := masks[kind].T)
            seconds, imputed = cpu_timed(lambda: gptools.impute(masked))  # noqa: B023
            row = {"data": name, "mask": kind, "R2": r2(imputed.dosages(), g, hidden), "seconds": seconds}
            if shutil.which("beagle"):
                theirs, calls = beagle(masked)
                row |= {"Beagle R2": r2(calls, g, hidden), "Beagle seconds": theirs, "times faster": theirs / seconds}
            rows.append(row)
            print(row, file=sys.stderr, flush=True)
    show(rows)


def others() -> None:
    """New masks, on the next two chromosomes and on other species, with the accuracy that was expected."""
    rng, rows = np.random.default_rng(2), []
    for name in FILES:
        g = data(name)
        stride = max(8, len(g.markers) // PANEL)
        if name in ("mice", "rice", "soynam"):
            g = g[:, g.markers["chrom"].isin(g.markers["chrom"].unique()[3:5]).to_numpy()]
        shape, kind = g.shape[::-1], rng.random((len(g.markers), 1))
        masks = {
            "scattered": rng.random(shape) < 0.2,
            "panel": (np.arange(shape[0]) % stride > 0)[:, None] & (rng.random(len(g)) < 0.2),
            "two platforms": np.where(rng.random(len(g)) < 0.5, kind < 0.35, kind > 0.65),
        }
        for mask, hidden in masks.items():
            result = impute_with_accuracy(without(g, hidden))
            rows.append({"data": name, "mask": mask, "R2": r2(result.genotypes.dosages(), g, hidden)})
            rows[-1] |= _calibration(g, hidden)
    show(rows)


def _calibration(g: Genotypes, hidden: np.ndarray) -> dict[str, float]:
    """The share of dosage variance lost, measured and expected. Markers with many gaps of their own cannot show it."""
    whole = np.isnan(g.dosages()).mean(axis=1) < 0.02
    g, hidden = g[:, whole], hidden[whole]
    if len(g.markers) < 100:
        return {}
    result, truth, masked = impute_with_accuracy(without(g, hidden)), g.dosages(), hidden.any(axis=0)
    lost = np.nansum((result.genotypes.dosages() - truth) ** 2, axis=0)[masked] / np.nanvar(truth, axis=1).sum()
    expected = 1 - result.samples["recovered"].to_numpy()[masked]
    return {"lost": lost.mean(), "expected": expected.mean(), "r by sample": np.corrcoef(lost, expected)[0, 1]}


def _new_files(rng: np.random.Generator) -> Iterator[tuple[str, Genotypes, np.ndarray]]:
    """Panels, each with a mask of the samples that form a new file."""
    for name in FILES:
        g = data(name)
        dosages = g.dosages()
        usable = np.flatnonzero((np.isnan(dosages).mean(axis=1) < 0.3) & (np.nanvar(dosages, axis=1) > 0.05 * g.ploidy))
        g = g[:, usable[evenly(len(usable), PANEL)]]
        yield name, g, rng.random(len(g)) < 0.2
        if name == "soynam":
            yield "soynam, a new family", g, np.asarray(g.samples.str.startswith("DS11-10"))
    for inbred in True, False:
        g = population(n_samples=200, n_markers=1000, n_families=1, n_chromosomes=10, inbred=inbred).genotypes
        yield (
            f"simulated cross, {'in' if inbred else 'out'}bred",
            g[:, g.dosages().var(axis=1) > 0.15],
            np.arange(200) < 50,
        )
    ring = population(n_samples=600, n_markers=PANEL, n_families=12, n_chromosomes=10)
    kept = ~ring.family.isin(["F02", "F04"]).to_numpy()
    yield "simulated, unknown parents", ring.genotypes[kept], (ring.family == "F03").to_numpy()[kept]


def faults() -> None:
    """In five draws, 4 markers of a new file are mirrored and 4 exchanged. Then 40 markers are moved on the map."""
    rng, rows = np.random.default_rng(3), []
    for name, g, is_new in _new_files(rng):
        new, counts = g[is_new], np.zeros(3, int)
        for _ in range(5):
            calls, (mirrored, moved) = new.calls().copy(), rng.permutation(len(g.markers))[:8].reshape(2, 4)
            calls[mirrored] = np.where(calls[mirrored] < 0, -1, g.ploidy - calls[mirrored])
            calls[moved] = calls[np.roll(moved, 1)]
            found = contradicted_markers(Genotypes(calls, new.samples, g.markers, g.ploidy), g[~is_new])
            at = g.markers.index.get_indexer(found.index)
            hits = np.isin(at, mirrored) & (found["problem"] == "mirrored"), np.isin(at, moved)
            counts += [*map(np.sum, hits), np.sum(~np.isin(at, [mirrored, moved]))]
        rows.append({"new file": name} | dict(zip(("mirrored of 20", "exchanged of 20", "false"), counts, strict=True)))
    show(rows)

    sets = {name: data(name) for name in FILES if name != "wheat"}
    cross = population(n_samples=200, n_families=1, n_chromosomes=10).genotypes
    sets |= {"simulated cross": cross[:, cross.dosages().var(axis=1) > 0], "simulated": population().genotypes}
    rows = []
    for name, g in sets.items():
        moved, markers = rng.permutation(len(g.markers))[:40], g.markers.copy()
        markers.iloc[moved, :2] = markers.iloc[np.roll(moved, 1), :2].to_numpy()
        seconds, found = cpu_timed(lambda: contradicted_markers(replace(g, markers=markers)))  # noqa: B023
        hits = found.index.isin(markers.index[moved]).sum()
        rows.append({"map": name, "moved of 40": hits, "others": len(found) - hits, "seconds": seconds})
    show(rows)


def _one_size(path: str) -> None:
    first_use, g = cpu_timed(warm_up)[0], gptools.read_genotypes(path)
    seconds, _ = cpu_timed(lambda: gptools.impute(g))
    print(first_use, seconds)


def growth() -> None:
    """Simulated samples that lack 2% of their calls, each size in a process of its own. The first must compile."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for n, m in (1110, 5000), (1110, 5000), (11_100, 5000), (1110, 50_000):
            code = f"import imputation as b; b._one_size('{simulated.files(Path(folder), n, m, missing=0.02)}.bed')"
            usage = measured(
                "env", f"NUMBA_CACHE_DIR={folder}", sys.executable, "-c", code, folder=Path(__file__).parent
            )
            times = dict(zip(("first use", "seconds"), map(float, usage.output.split()), strict=True))
            rows.append({"samples": n, "markers": m, **times, "process's peak GB": usage.peak_gb})
    show(rows)


def warm_up() -> None:
    os.environ.update(ONE_THREAD)
    gptools.impute(population(n_samples=60, n_markers=200, missing=0.1).genotypes)


if __name__ == "__main__":
    warm_up()
    parts = {part.__name__: part for part in (peer, others, faults, growth)}
    for chosen in sys.argv[1:] or parts:
        print(f"\n{chosen}: {parts[chosen].__doc__}", flush=True)
        parts[chosen]()
