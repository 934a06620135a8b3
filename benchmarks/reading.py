"""Read simulated genotypes in every text format, beside cyvcf2 and plink2 on the VCF. One thread each.

    python benchmarks/reading.py [--markers 250000] [--samples 1110]

Each reader runs in a process of its own. Its time is the CPU time of the reading, after imports and a small warm-up
file; its memory is the process's peak. The other formats have a fifth of the markers, and are compared per call.
"""

import argparse
import json
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import ONE_THREAD, show
from xopen import xopen

from gptools import io, simulate
from gptools.genotypes import Genotypes, marker_table

TILE = 5000
FRACTIONS = np.arange(2001) / 1000
HAPMAP = "rs# alleles chrom pos strand assembly# center protLSID assayLSID panelLSID QCcode".replace(" ", "\t")
PEDIGREE = "FID IID PAT MAT SEX PHENOTYPE"


def genotypes(n_samples: int, n_markers: int) -> Genotypes:
    """A simulated population's markers, repeated at a distance that gzip cannot exploit."""
    g = simulate.population(n_samples=n_samples, n_markers=TILE, inbred=False, missing=0.02).genotypes
    calls = np.nan_to_num(g.dosages(), nan=-1).astype(np.int8)
    numbers = np.arange(n_markers)
    alleles = {"ref": ["A"] * n_markers, "alt": ["G"] * n_markers}
    markers = marker_table((f"snp{n}" for n in numbers), chrom=["1"] * n_markers, pos=100 * numbers + 1, **alleles)
    return Genotypes(calls, g.samples, markers, source_rows=numbers % len(calls))


def write_others(g: Genotypes, folder: Path) -> dict[str, Path]:
    names, ids = g.markers.index.tolist(), g.samples.tolist()
    sites = list(zip(names, g.markers["pos"], strict=True))
    pedigree = [f"{name} {name} 0 0 0 -9" for name in ids]
    vcf_header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t" + "\t".join(ids)
    records = [f"1\t{pos}\t{name}\tA\tG\t.\t.\t.\t" for name, pos in sites]
    depths = ["\t0/0:12,0:12", "\t0/1:4,5:9", "\t1/1:0,8:8", "\t./.:0,0:0"]
    imputed = [f"\t{int(d > 1.5)}|{int(d > 0.5)}:{d:.3f}" for d in FRACTIONS]
    hapmap = [f"{name}\tA/G\t1\t{pos}\t+" + "\tNA" * 6 for name, pos in sites]
    tab = "\t".join(["#CHROM\tPOS\tREF", *ids]), [f"1\t{pos}\tA" for _, pos in sites]
    raw_header = " ".join([PEDIGREE, *(f"{name}_G" for name in names)])
    by_marker, by_sample = (",".join(["marker", *ids]), names), (",".join(["sample", *names]), ids)
    layouts = {  # The header, each row's leading fields, and the spellings of 0, 1, 2 and a missing call.
        "VCF with GT:AD:DP": ("depth.vcf", vcf_header, [f"{record}GT:AD:DP" for record in records], depths),
        "VCF with GT:DS": ("dosed.vcf", vcf_header, [f"{record}GT:DS" for record in records], imputed),
        "HapMap": ("g.hmp.txt", "\t".join([HAPMAP, *ids]), hapmap, ["\tAA", "\tAG", "\tGG", "\tNN"]),
        "vcf-to-tab": ("g.tab", *tab, ["\tA/A", "\tA/G", "\tG/G", "\t./."]),
        "numbers, markers in rows": ("rows.csv", *by_marker, [",0", ",1", ",2", ",-1"]),
        "numbers, samples in rows": ("columns.csv", *by_sample, [",0", ",1", ",2", ",NA"]),
        "fractions, markers in rows": ("dosed.csv", *by_marker, [f",{d:.3f}" for d in FRACTIONS]),
        "letters, samples in rows": ("letters.csv", *by_sample, [",AA", ",AG", ",GG", ",NN"]),
        "PLINK raw": ("g.raw", raw_header, pedigree, [" 0", " 1", " 2", " NA"]),
        "PLINK ped": ("g.ped", "#", pedigree, [" A A", " A G", " G G", " 0 0"]),
    }
    folder.mkdir()
    (folder / "g.map").write_text("".join(f"1\t{name}\t0\t{pos}\n" for name, pos in sites))
    calls, paths = g.calls(), {"VCF with GT": folder / "g.vcf.gz"}
    io.write_genotypes(g, paths["VCF with GT"])
    rng = np.random.default_rng(1)
    for label, (name, header, leads, spellings) in layouts.items():
        paths[label], cells = folder / f"{name}.gz", np.array(spellings, "S")
        with xopen(paths[label], "wb", compresslevel=2, threads=0) as file:
            file.write(f"{header}\n".encode())
            for lead, row in zip(leads, calls.T if leads in (ids, pedigree) else calls, strict=True):
                if len(cells) == len(FRACTIONS):  # Imputed dosages: near a whole call, with three decimals.
                    row = (np.abs(row) * 1000.0 + rng.laplace(0, 30, len(row))).clip(0, 2000).astype(int)
                file.write(lead.encode() + cells[row].tobytes().replace(b"\0", b"") + b"\n")
    return paths


def read_with_cyvcf2(path: str) -> np.ndarray:
    from cyvcf2 import VCF

    return np.array([variant.gt_types.astype(np.int8) for variant in VCF(path, gts012=True)])


def read_with_pandas(path: str) -> pd.DataFrame:
    """A FinalReport, as long_reports.py writes it."""
    rows = pd.read_csv(path, sep="\t", skiprows=3, usecols=[0, 1, 4, 5], dtype="category")
    rows["count"] = (rows.iloc[:, 2:] == "B").sum(axis=1).astype(np.int8).mask(rows.iloc[:, 2] == "-", -1)
    return rows.pivot(index="SNP Name", columns="Sample ID", values="count")


def peak_megabytes() -> float:
    """Not `ru_maxrss`, which on Linux starts from the parent's size."""
    status = Path("/proc/self/status")
    return int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) / 1024 if status.exists() else float("nan")


def measure_here(reader: str, warm_up: str, path: str) -> None:
    read = {"gptools": io.read_genotypes, "cyvcf2": read_with_cyvcf2, "pandas": read_with_pandas}[reader]
    read(warm_up)
    start = time.process_time()
    read(path)
    print(json.dumps({"seconds": time.process_time() - start, "peak MB": peak_megabytes()}))


def measure(reader: str, warm_up: Path, path: Path) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", reader, str(warm_up), str(path)]
    return json.loads(subprocess.run(command, env=os.environ | ONE_THREAD, check=True, stdout=subprocess.PIPE).stdout)


def measure_plink2(path: Path) -> dict[str, float]:
    command = ["plink2", "--vcf", str(path), "--make-bed", "--threads", "1", "--out", str(path.parent / "plink")]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return {"seconds": sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before}


def main(n_samples: int, n_markers: int, folder: Path) -> None:
    g = genotypes(n_samples, n_markers)
    small = write_others(g[:, :50], folder / "small")
    paths = write_others(g[:, : n_markers // 5], folder / "fifth")
    whole = folder / "whole.vcf.gz"
    io.write_genotypes(g, whole)

    readers = {reader: measure(reader, small["VCF with GT"], whole) for reader in ("gptools", "cyvcf2")}
    if shutil.which("plink2"):
        readers["plink2 --make-bed"] = measure_plink2(whole)
    ours = readers["gptools"]["seconds"]
    print(f"Gzipped VCF, {n_samples:,} x {n_markers:,}")
    show([{"reader": name, **row, "times ours": row["seconds"] / ours} for name, row in readers.items()])

    rows = {label: measure("gptools", small[label], path) for label, path in paths.items()}
    for row in rows.values():
        row["ns a call"] = 1e9 * row["seconds"] / (n_samples * (n_markers // 5))
        row["times VCF"] = row["seconds"] / rows["VCF with GT"]["seconds"]
    print(f"\nGzipped text, {n_samples:,} x {n_markers // 5:,}")
    show([{"format": label, **row} for label, row in rows.items()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1110)
    parser.add_argument("--markers", type=int, default=250_000)
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure_here(*options.measure)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(options.samples, options.markers, Path(scratch))
