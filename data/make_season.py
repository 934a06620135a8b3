"""Write the demo beside this script: one simulated season of a breeding programme.

There are 24 families of 20 doubled haploids. In each, 14 lines are on the array and in trials, 2 are in trials without
genotypes, and 4 are new candidates with only a cheap panel. The parents are in the pedigree alone.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from gptools import io, simulate

FAMILIES, FAMILY_SIZE, PANEL_SIZE, BLOCK_SIZE = 24, 20, 96, 20
TRIALS = pd.DataFrame(
    {
        "year": [2025, 2025, 2026, 2026],
        "site": ["Hill", "Valley", "Hill", "Valley"],
        "water": ["dry", "irrigated", "dry", "irrigated"],
        "mean": [4.6, 6.8, 5.1, 7.3],
    }
)
rng = np.random.default_rng(1)


def major_locus(g, chrom):
    """The dosage, from -1 to 1, of the marker on a chromosome whose alleles are the most evenly shared."""
    on = g.take(markers=(g.markers["chrom"] == chrom).to_numpy())
    return pd.DataFrame(on.to_numpy() - 1, g.samples, on.markers.index).iloc[:, np.abs(on.means - 1).argmin()]


def trial_plots(trial, lines, value):
    """One plot of each line and a second of a fifth of them, in blocks."""
    grown = rng.permutation(np.append(lines, rng.choice(lines, len(lines) // 5, replace=False)))
    block = np.arange(len(grown)) // BLOCK_SIZE
    error = rng.normal(scale=0.25, size=block[-1] + 1)[block] + rng.normal(scale=0.5, size=len(grown))
    columns = {"year": trial.year, "site": trial.site, "water": trial.water, "block": block + 1}
    return pd.DataFrame({"sample": grown, **columns, "Yield": (trial.mean + value[grown].to_numpy() + error).round(2)})


def with_missing_calls(g, share):
    calls = np.where(rng.random((len(g), len(g.markers))) < share, np.nan, g.to_numpy())
    return g.from_numpy(calls, samples=g.samples, markers=g.markers)


def kasp_grid(g):
    ref, alt = (g.markers[allele].to_numpy(str) for allele in ("ref", "alt"))
    calls = np.where(g.to_numpy() == 2, alt + ":" + alt, np.where(g.to_numpy() == 0, ref + ":" + ref, "?"))
    return pd.DataFrame(calls, g.samples.rename("SubjectID"), g.markers.index)


def main(folder):
    population = simulate.population(n_samples=FAMILIES * FAMILY_SIZE, n_markers=1000, n_families=FAMILIES, seed=1)
    g, family = population.genotypes, population.family
    place = np.arange(len(g)) % FAMILY_SIZE
    in_trials, on_array, on_panel = g.samples[place < 16], g.samples[place < 14], g.samples[place >= 16]

    # Yield has one major locus and 100 small ones. Another 100 act only in dry trials.
    major, rust, pigment, depth = (major_locus(g, chrom) for chrom in "2415")
    everywhere = 0.3 * major + 0.4 * simulate.trait(g, h2=1, n_qtl=100, seed=2).genetic_value
    in_drought = everywhere + 0.35 * simulate.trait(g, h2=1, n_qtl=100, seed=3).genetic_value
    plots = pd.concat(
        trial_plots(
            trial, in_trials[rng.random(len(in_trials)) < 0.7], in_drought if trial.water == "dry" else everywhere
        )
        for trial in TRIALS.itertuples()
    )
    liability = rust + 0.6 * simulate.trait(g, h2=0.5, n_qtl=30, seed=4).phenotype
    colour = pd.Series(np.where(pigment < 0, "white", np.where(depth < 0, "amber", "red")), g.samples)
    colour = colour.mask(rng.random(len(g)) < 0.05, rng.choice(["white", "amber", "red"], len(g)))  # Misread
    classes = pd.DataFrame({"Rust": np.where(liability < 0, "resistant", "susceptible"), "Seed colour": colour})
    plots = plots.join(family, on="sample").join(classes, on="sample")
    plots.loc[plots["sample"].duplicated().to_numpy(), classes.columns] = None  # They are scored once.

    number = np.arange(len(g)) // FAMILY_SIZE
    parents = np.array([f"P{parent + 1:02}" for parent in range(FAMILIES)])
    pedigree = pd.DataFrame({"parent1": parents[number], "parent2": parents[(number + 1) % FAMILIES]}, g.samples)
    loci = {"Yield": major, "Rust": rust, "Seed colour (pigment)": pigment, "Seed colour (depth)": depth}
    panel = g.select(samples=on_panel).take(markers=np.arange(PANEL_SIZE) * len(g.markers) // PANEL_SIZE)

    io.write_genotypes(with_missing_calls(g.select(samples=on_array), 0.02), folder / "season_array.vcf.gz")
    tables = {
        "panel": kasp_grid(with_missing_calls(panel, 0.02)),
        "plots": plots.set_index(["sample", "family"]),
        "pedigree": pedigree,
        "major_loci": pd.Series({name: locus.name for name, locus in loci.items()}, name="marker").rename_axis("trait"),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"season_{name}.csv", lineterminator="\n")


if __name__ == "__main__":
    main(Path(__file__).parent)
