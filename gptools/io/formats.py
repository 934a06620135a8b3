"""Read and write genotypes in whichever format a file has."""

import glob
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from gptools._util.errors import InputError, examples
from gptools._util.files import atomic
from gptools.genotypes import Genotypes, chromosome_order
from gptools.genotypes.merging import merge, platforms
from gptools.io import pgen, plink, text, vcf
from gptools.io.grid import Request
from gptools.io.head import Head
from gptools.io.maps import UnrelatedMapError, read_map, uniquely_named
from gptools.io.numeric import CODINGS
from gptools.io.readers import read_file

Location = str | PathLike[str]

_MAIN_FILES = {".bim": ".bed", ".fam": ".bed", ".pvar": ".pgen", ".psam": ".pgen"}


def read_genotypes(
    path: Location | Sequence[Location],
    map: Location | None = None,
    ploidy: int | None = None,
    *,
    samples: Collection[str] | None = None,
    markers: Collection[str] = (),
    coding: str | None = None,
) -> Genotypes:
    """Read PLINK's files, VCF, BCF, HapMap, a laboratory's report, or a matrix of numbers or letters.

    Parameters
    ----------
    path
        A file; or a list or a glob of files, which may differ in their samples and markers. They are merged.
    map
        A file with the markers' positions and, for a matrix, their alleles.
    ploidy
        By default, the length of the longest call or the largest dosage.
    samples, markers
        Names that may occur. They help to tell which way a matrix lies.
    coding
        What the numbers mean where the file leaves it open: "0/1/2" (-1 is missing), "-1/0/1", or "dart" (2 is the
        heterozygote).

    Returns
    -------
    Genotypes
        What was left out or reinterpreted is counted in its `notes`.
    """
    if coding not in (None, *CODINGS):
        raise InputError(f'`coding` is "{coding}". It must be one of {examples(CODINGS)}.')
    if ploidy is not None and ploidy not in range(1, vcf.MAX_PLOIDY + 1):
        raise InputError(f"`ploidy` is {ploidy!r}. It must be a whole number from 1 to {vcf.MAX_PLOIDY}.")
    paths, notes = _paths(path), Counter[str]()
    positions = None if map is None else (Path(map), read_map(Path(map), notes))
    request = Request(notes, ploidy, coding, frozenset(() if samples is None else samples), positions, markers)
    parts = _read_each(paths, request)
    highest = max(part.ploidy for part in parts)
    if any(part.ploidy != highest for part in parts):
        return read_genotypes(paths, map, highest, samples=samples, markers=markers, coding=coding)
    names = [file.name for file in paths]
    files = dict(zip(names if len(set(names)) == len(names) else [str(file) for file in paths], parts, strict=True))
    g = merge(
        {name: replace(g, markers=uniquely_named(g.markers, notes)) for name, g in platforms(files).items()}, notes
    )
    if g.markers.empty:
        raise InputError(f"{paths[0]} has no usable markers: {'; '.join(f'{n:,} {x}' for x, n in (+notes).items())}.")
    return replace(g, samples=g.samples.rename("sample"), notes=dict(+notes))


def genotype_files(path: Location | Sequence[Location]) -> list[Path]:
    """List the files that `read_genotypes` would open.

    Parameters
    ----------
    path
        As for `read_genotypes`.

    Returns
    -------
    list of Path
        With the .bim, .fam, .pvar, .psam and .map files that go with them.
    """
    files = []
    for file in _paths(path):
        files.append(file)
        if Head(file).suffix == ".bed":
            files += [file.with_suffix(".bim"), file.with_suffix(".fam")]
        elif Head(file).suffix == ".pgen":
            files += pgen.companions(file)
        elif Head(file).suffix == ".ped" and plink.ped_map(file).exists():
            files.append(plink.ped_map(file))
    for file in files:
        text.require(file)
    return files


def write_genotypes(g: Genotypes, path: Location) -> None:
    """Write .bed (with .bim and .fam), .vcf or .vcf.gz, as the name says.

    Parameters
    ----------
    g
        The genotypes. Missing calls stay missing, and unknown alleles stay unknown.
    path
        A .vcf.gz is sorted by position, and tabix can index it.
    """
    path = Path(path)
    if path.suffix == ".bed":
        plink.write_bed(g, path)
    elif path.name.endswith((".vcf", ".vcf.gz")):
        with atomic(path) as draft:
            vcf.write_vcf(g, draft, compress=path.suffix == ".gz")
    else:
        raise InputError(f"{path}: genotypes are written as .bed, .vcf or .vcf.gz. Use one of these endings.")


def _paths(path: Location | Sequence[Location]) -> list[Path]:
    """Expand globs in natural order. A PLINK set may be named by its prefix or by any of its files."""
    paths: list[Path] = []
    for given in map(Path, [path] if isinstance(path, str | PathLike) else path):
        if given.exists() and not given.is_dir():
            found = [given]
        elif sets := [file for file in (Path(f"{given}.bed"), Path(f"{given}.pgen")) if file.exists()]:
            found = sets[:1]
        else:
            matches = map(Path, chromosome_order(glob.glob(str(given))))  # noqa: PTH207
            found = [file for file in matches if file.suffix not in (".tbi", ".csi", ".log")] or [given]
        paths += map(_main_file, found)
    if not paths:
        raise InputError("The list of genotype files is empty. Name at least one.")
    return list(dict.fromkeys(paths))


def _main_file(path: Path) -> Path:
    """The .bed or .pgen that a file of markers or samples belongs to."""
    plain = path.with_name(path.name.removesuffix(".zst"))
    if plain.suffix not in _MAIN_FILES:
        return path
    files = [plain.with_suffix(_MAIN_FILES[plain.suffix]), plain.with_suffix(".pgen")]
    return next(filter(Path.exists, files), files[0])


def _read_each(paths: list[Path], request: Request) -> list[Genotypes]:
    """The map may be that of only some platforms."""
    parts, unmapped = {}, list[Path]()
    for path in paths:
        own = replace(request, notes=Counter())
        try:
            parts[path] = _read_one(path, own)
        except UnrelatedMapError:
            if unmapped == paths[:-1]:
                raise
            unmapped.append(path)
        else:
            request.notes.update(own.notes)
    parts |= {path: _read_one(path, replace(request, map=None)) for path in unmapped}
    names = examples(path.name for path in unmapped)
    request.notes[f"files with none of the map's markers, read without it ({names})"] += len(unmapped)
    return [parts[path] for path in paths]


def _read_one(path: Path, request: Request) -> Genotypes:
    g = read_file(path, request)
    if (g.samples == "").any():
        raise InputError(f"{path}: sample number {g.samples.tolist().index('') + 1} has no ID. Name it or remove it.")
    if not g.samples.is_unique:
        raise _repeated_sample(path, g)
    return g


def _repeated_sample(path: Path, g: Genotypes) -> InputError:
    repeated = g.samples[g.samples.duplicated()].unique()
    pair = g.take(samples=np.flatnonzero(g.samples == repeated[0])[:2])
    blocks = (pair.dosages(slice(start, start + 2000)) for start in range(0, len(g.markers) + 1, 2000))
    gaps = np.concatenate([np.abs(block[:, 0] - block[:, 1]) for block in blocks])
    gaps = gaps[~np.isnan(gaps)]
    agreement = f"agree at {np.mean(gaps < 0.5):.1%} of {len(gaps):,} calls" if len(gaps) else "share no calls"
    return InputError(
        f'{path} holds {examples(repeated)} more than once. The copies of "{repeated[0]}" {agreement} (concordance). '
        "Remove one if they are the same line, and rename one if they are not."
    )
