"""Write a small simulated population beside this script, for the examples in Python and the tests."""

from pathlib import Path

import pandas as pd

from gptools import io, simulate

if __name__ == "__main__":
    folder = Path(__file__).parent
    population = simulate.population(n_samples=360, n_markers=1000, n_families=24, missing=0.02, seed=1)
    g = population.genotypes
    traits = {
        "Yield": simulate.trait(g, h2=0.7, n_qtl=25, seed=2),
        "Rust": simulate.trait(g, h2=0.85, n_qtl=4, seed=3),
        "Seed colour": simulate.trait(g, h2=0.9, n_qtl=3, seed=4),
    }
    phenotypes = pd.DataFrame(
        {
            "family": population.family,
            "Yield": (6 + 0.8 * traits["Yield"].phenotype).round(2),
            "Rust": traits["Rust"].as_classes(["resistant", "susceptible"], [0.4, 0.6]),
            "Seed colour": traits["Seed colour"].as_classes(["white", "amber", "red"], [0.3, 0.45, 0.25]),
        }
    )
    qtl = pd.concat({name: trait.effects.round(4) for name, trait in traits.items()}, names=["trait"])

    io.write_genotypes(g, folder / "demo.vcf.gz")
    phenotypes.drop(g.samples[::6]).to_csv(
        folder / "demo_phenotypes.csv", lineterminator="\n"
    )  # The rest are new lines.
    qtl.rename("effect_in_sd").to_csv(folder / "demo_qtl.csv", lineterminator="\n")
