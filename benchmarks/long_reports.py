"""Read a simulated FinalReport at two sizes, beside pandas' read_csv and pivot. One thread each.

    python benchmarks/long_reports.py [--markers 50000] [--samples 400]

Time and memory are measured as in reading.py. pandas reads only the four columns that it needs, as categories.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from harness import show
from reading import genotypes, measure

HEADER = "[Header]\nGSGT Version\t2.0.4\n[Data]\nSNP Name\tSample ID\t"
HEADER += "Allele1 - Top\tAllele2 - Top\tAllele1 - AB\tAllele2 - AB\tGC Score\n"
CALLS = ["A\tA\tA\tA\t", "A\tG\tA\tB\t", "G\tG\tB\tB\t", "-\t-\t-\t-\t"]


def write_report(path: Path, n_samples: int, n_markers: int) -> Path:
    g, rng = genotypes(n_samples, n_markers), np.random.default_rng(1)
    names, calls = np.array(g.markers.index + "\t", "S"), np.array(CALLS, "S")
    scores = np.array([f"{score / 10_000:.4f}\n" for score in range(2000, 10_000)], "S")
    with path.open("wb") as file:
        file.write(HEADER.encode())
        for sample, row in zip(g.samples, g.calls().T, strict=True):
            lines = names + f"{sample}\t".encode() + calls[row] + rng.choice(scores, n_markers)
            file.write(lines.tobytes().replace(b"\0", b""))
    return path


def main(n_samples: int, n_markers: int, folder: Path) -> None:
    small, rows = write_report(folder / "small.txt", 20, 50), []
    for n in n_samples // 10, n_samples:
        path = write_report(folder / "report.txt", n, n_markers)
        size = {"million rows": n * n_markers / 1e6, "text MB": path.stat().st_size / 1e6}
        rows += [{"reader": reader, **size, **measure(reader, small, path)} for reader in ("gptools", "pandas")]
    show(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--markers", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.samples, options.markers, Path(scratch))
