"""Tables of markers: their names, places and order along the genome."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

type Column = pd.Series | pd.Index | np.ndarray | list | None

UNKNOWN_REF, UNKNOWN_ALT = "N", "<ALT>"  # What is written where a format demands alleles that are not known.
SOME_REF, SOME_ALT = "REF", "ALT"  # DArTag says which of the two it counts, but not what they are.
_LETTERED = ("x", "y", "xy", "mt")  # PLINK can write these chromosomes as numbers.


def marker_table(
    names: Iterable[str],
    *,
    chrom: Column = None,
    pos: Column = None,
    ref: Column = None,
    alt: Column = None,
    cm: Column = None,
) -> pd.DataFrame:
    """Build `Genotypes.markers`.

    Parameters
    ----------
    names
        The markers' names.
    chrom, pos
        Their chromosomes, and their positions in base pairs.
    ref, alt
        Their alleles. A dosage counts `alt`.
    cm
        Their genetic positions in centimorgans. The table has this column only if some are given and not all are 0.

    Returns
    -------
    DataFrame
        Indexed by marker. What is not known is missing.
    """
    index = pd.Index(names, dtype="str", name="marker")
    columns = {"chrom": (chrom, "str"), "pos": (pos, "Int64"), "ref": (ref, "str"), "alt": (alt, "str")}
    if cm is not None and pd.Series(cm, dtype=float).fillna(0).any():
        columns["cm"] = (cm, "float64")
    return pd.DataFrame(
        {
            name: pd.Series(None if values is None else pd.array(values, dtype=dtype), index=index, dtype=dtype)
            for name, (values, dtype) in columns.items()
        }
    )


def chromosome_order(names: Iterable[str]) -> list[str]:
    """Sort chromosomes in natural order.

    Parameters
    ----------
    names
        Chromosome names, which may repeat or be missing.

    Returns
    -------
    list of str
        Each name once.

    Examples
    --------
    >>> chromosome_order(["chr10", "chrX", "chr2", "chr2"])
    ['chr2', 'chr10', 'chrX']
    """
    distinct = pd.Series(names, dtype="str").dropna().drop_duplicates()
    padded = distinct.str.casefold().str.replace(r"\d+", lambda digits: digits[0].zfill(12), regex=True)
    return distinct.iloc[np.argsort(padded.to_numpy(), kind="stable")].tolist()


def genome_order(markers: pd.DataFrame) -> np.ndarray:
    """Sort markers along the genome.

    Parameters
    ----------
    markers
        A table with `chrom` and `pos`.

    Returns
    -------
    numpy.ndarray
        The row positions that sort it. Unplaced markers come last, in the order they had.
    """
    codes, distinct = pd.factorize(markers["chrom"])
    ranks = np.append(pd.Index(chromosome_order(distinct), dtype="str").get_indexer(distinct), len(distinct))
    return np.lexsort((markers["pos"].to_numpy(float, na_value=np.inf), ranks[codes]))


def marker_places(first: pd.DataFrame, second: pd.DataFrame) -> tuple[pd.Index, pd.Index]:
    """Keys under which the markers of two tables can be matched by position.

    chr1, Chr01, Gm01 and 1 are one chromosome. PLINK writes X as 23, which in cattle is an autosome. So a number
    is taken for X, Y, XY or MT only where each table lacks the other's name, and their positions coincide.

    Parameters
    ----------
    first, second
        Tables with `chrom` and `pos`.

    Returns
    -------
    tuple of Index
        chrom:pos for each row of each table. Unplaced markers have none.
    """
    chroms = [plain_chromosomes(table["chrom"]) for table in (first, second)]
    positions = [table["pos"].astype("Int64") for table in (first, second)]
    names = [set(chrom.dropna().unique()) for chrom in chroms]
    for own, other in (0, 1), (1, 0):
        for name in names[other].intersection(_LETTERED) - names[own]:
            there = positions[other][chroms[other] == name].dropna()
            for number in sorted(filter(str.isdigit, names[own] - names[other])):
                here = positions[own][chroms[own] == number]
                if here.isin(there).sum() > min(len(here), len(there)) / 2:
                    chroms[own] = chroms[own].replace(number, name)
    one, two = (
        pd.Index(chrom.mask(chrom == "0") + ":" + pos.where(pos.fillna(0) > 0).astype("str"))
        for chrom, pos in zip(chroms, positions, strict=True)
    )
    return one, two


def unique_match(available: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Find keys that occur exactly once.

    Parameters
    ----------
    available, wanted
        The keys to search in, and those to find.

    Returns
    -------
    numpy.ndarray
        Each wanted key's position; -1 if it is missing, absent, or there more than once.
    """
    single = np.flatnonzero(available.notna() & ~available.duplicated(keep=False))
    return np.append(single, -1)[available[single].get_indexer(wanted)]


def plain_chromosomes(names: pd.Series) -> pd.Series:
    """Make chromosome names comparable between files.

    Parameters
    ----------
    names
        As a file writes them.

    Returns
    -------
    pandas.Series
        Without prefix, case or leading zeros.

    Examples
    --------
    >>> plain_chromosomes(pd.Series(["Chr01", "Gm12", "1A"])).tolist()
    ['1', '12', '1a']
    """
    return (
        names.astype("str").str.lower().str.replace(r"^(chromosome|chrom|chr|ch|gm|lg)?[_ .]?0*(\w)", r"\2", regex=True)
    )


def positions_in(known: pd.Index, wanted: pd.Index) -> np.ndarray:
    """Find names, without making a Python object for each of millions of them.

    Parameters
    ----------
    known, wanted
        Distinct names to search in, and the names to find.

    Returns
    -------
    numpy.ndarray
        Each wanted name's position, or -1.
    """
    if known.equals(wanted):
        return np.arange(len(known))
    available, sought = (pa.array(names.astype("str"), pa.large_string()) for names in (known, wanted))
    if len(wanted) < len(known) // 100:  # Hashing the few is far quicker than hashing the many.
        among = np.flatnonzero(pc.is_in(available, sought))
        return np.append(among, -1)[pc.index_in(sought, available.take(among)).fill_null(-1)]
    return np.asarray(pc.index_in(sought, available).fill_null(-1), np.int64)
