"""How often the GWAS methods find something where there is nothing, with simulated traits on the rice genotypes.

noise      independent normal values: every significant marker is false
polygenic  h2 of 0.5 from all markers of chromosomes 1 to 6: a significant marker on 7 to 12 is false
"""

import numpy as np
import pandas as pd
from harness import rice_height, show

import gptools
from gptools._util.parallel import parallel_map

TRAITS = 200


def main() -> None:
    g, heights, _, _ = rice_height()
    g = g.select(samples=heights.index)
    g = gptools.Genotypes(g.calls(), g.samples, g.markers).filled()
    causal = (g.markers["chrom"].astype(int) <= 6).to_numpy()

    def one(seed: int) -> list[dict[str, object]]:
        noise = pd.Series(np.random.default_rng(seed).normal(size=len(g)), g.samples)
        polygenic = gptools.simulate.trait(g.take(markers=causal), h2=0.5, n_qtl=len(causal), seed=seed).phenotype
        rows = []
        for trait, y, null in (("noise", noise, slice(None)), ("polygenic", polygenic, ~causal)):
            for method in (gptools.gwas.mlm, gptools.gwas.farmcpu):
                p = method(g, y)["p"].to_numpy()[null]
                hits = (p < 0.05 / len(g.markers)).sum()
                rates = {"traits_with_a_hit": hits > 0, "hits_a_trait": hits, "p_under_0.01": (p < 0.01).mean()}
                rows.append({"trait": trait, "method": method.__name__, **rates})
        return rows

    results = pd.DataFrame(row for rows in parallel_map(one, range(TRAITS)) for row in rows)
    show(results.groupby(["trait", "method"], sort=False).mean().reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
