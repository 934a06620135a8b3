"""GWAS results of other programs, recognised from their columns."""

import re
from collections import Counter
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from gptools._util.errors import InputError, examples
from gptools.genotypes import marker_places, unique_match
from gptools.io import text
from gptools.io.maps import CHROM_WORDS, MARKER_WORDS, POS_WORDS, chromosomes, positions
from gptools.io.tables import is_missing, read_table, refuse_cells, to_numbers

COLUMN_WORDS = {
    "marker": ["rsid", *MARKER_WORDS, "id", "name"],
    "chrom": CHROM_WORDS,
    "pos": POS_WORDS,
    "p": ["p", "pvalue", "pval", "pvalues", "pwald", "plrt", "pscore", "pboltlmm"],
    "neg_log10_p": ["neglog10p", "neglog10pvalue", "log10p", "log10pvalue", "minuslog10p", "mlog10p", "logp", "lp"],
    "effect": ["beta", "effect", "b", "addeffect"],
    "se": ["se", "standarderror", "stderr", "logorse"],
    "effect_allele": ["effectallele", "a1", "allele1"],
    "n": ["n", "nobs", "nmiss", "obsct"],
    "trait": ["trait", "traits", "phenotype", "pheno"],
}
_PROGRAMS = {
    "regenie": {"genpos", "log10p"},
    "GEMMA": {"rs", "ps"},
    "PLINK 2": {"id", "obsct"},
    "PLINK 1.9": {"snp", "bp", "a1", "p", "nmiss"},
    "GCTA": {"snp", "a1", "a2", "se", "p"},
    "GWAS-SSF": {"basepairlocation", "effectallele"},
    "TASSEL": {"trait", "marker", "p"},
    "GAPIT": {"snp", "pvalue", "maf"},
    "GMStool": {"snpid", "chromosome", "position", "pvalue"},
}
_RMVP_COLUMN = r"(?i)(.+)\.(GLM|MLM|FarmCPU)"
# The marker's own tests, the additive ones first. Any other row of PLINK's or regenie's is a covariate's or a part's.
_MAIN_TESTS = (
    "ADD",
    "ADD-WGR",
    "ADD-WGR-LR",
    "ADD-CONDTL",
    "TREND",
    "ALLELIC",
    "GENO_2DF",
    "GENO",
    "DOM",
    "REC",
    "HET",
)


def read_gwas(
    path: str | PathLike[str], *, columns: Mapping[str, str] | None = None, trait: str | None = None
) -> pd.DataFrame:
    """Read a result of GAPIT, rMVP, TASSEL, GEMMA, PLINK, GCTA or regenie, a GWAS-SSF file, or GMStool's table.

    Parameters
    ----------
    path
        The result.
    columns
        For other programs: the file's heading for each of the names below.
    trait
        Picks one trait where a file has several. A file that names only another trait is refused.

    Returns
    -------
    DataFrame
        marker, chrom, pos, p and neg_log10_p in the file's order, and effect, se, effect_allele and n where the file
        has them. Rank by `neg_log10_p`: it holds p-values too small for a float. `attrs` names the `program`.
    """
    path = Path(path)
    table = read_table(path)
    if not table.attrs["header"]:
        raise InputError(f"{path} starts with values. Add a row that names the columns, such as marker, chrom, pos, p.")
    program, found = _recognise(path, table, columns or {}, trait)
    table.attrs = {}
    table = _marker_tests(path, table, found, trait)
    cells = {role: table[heading] for role, heading in found.items()}
    nothing = pd.Series(None, table.index, "str")
    chrom = chromosomes(cells["chrom"]) if "chrom" in cells else nothing
    pos = positions(path, cells["pos"], Counter()) if "pos" in cells else nothing.astype("Int64")
    marker = cells.get("marker", nothing)
    if program == "GWAS-SSF" and "variant_id" in table:
        marker = marker.mask(is_missing(marker)).fillna(table["variant_id"])
    marker = marker.mask(is_missing(marker)).fillna(chrom + ":" + pos.astype("str"))
    p, strength = _significance(path, cells)
    result = pd.DataFrame({"marker": marker, "chrom": chrom, "pos": pos, "p": p, "neg_log10_p": strength})
    for role in ("effect", "se", "effect_allele", "n"):
        if role in cells:
            result[role] = cells[role] if role == "effect_allele" else _numbers(path, cells[role])
    if "effect" not in cells and (odds := text.find_column(table, ["or", "oddsratio"])):
        result["effect"] = np.log(to_numbers(table[odds]).where(lambda ratio: ratio > 0))
    result = result[marker.notna()].reset_index(drop=True)
    if result["neg_log10_p"].isna().all():
        raise InputError(f"{path} has no marker with a p-value. Check the run that made it.")
    result.attrs = {"program": program}
    return result


def _recognise(
    path: Path, table: pd.DataFrame, columns: Mapping[str, str], trait: str | None
) -> tuple[str, dict[str, str]]:
    """The program's name, and the heading for each role that the file has."""
    if unknown := [role for role in columns if role not in COLUMN_WORDS]:
        raise InputError(f"The GWAS columns {examples(unknown)} are unknown. Use {examples(COLUMN_WORDS, most=10)}.")
    listing = f"It has {examples(table.columns, most=20)}."
    if absent := [heading for heading in columns.values() if heading not in table]:
        raise InputError(f"{path} has no column {examples(absent)}. {listing}")
    words = set(map(text.word, table.columns))
    program = next((name for name, signs in _PROGRAMS.items() if signs <= words), "another program")
    found = {role: heading for role, known in COLUMN_WORDS.items() if (heading := text.find_column(table, known))}
    if found.get("n") in ("n_miss", "N_MISS"):  # The samples without a call, unlike PLINK 1.9's NMISS.
        del found["n"]
    if columns.keys() & {"p", "neg_log10_p"}:
        found = {role: heading for role, heading in found.items() if role not in ("p", "neg_log10_p")}
    found = {role: heading for role, heading in found.items() if heading not in columns.values()} | dict(columns)
    if not found.keys() & {"p", "neg_log10_p"}:
        tests = {name: match[1] for name in table.columns if (match := re.fullmatch(_RMVP_COLUMN, name))}
        chosen = [name for name in tests if trait is None or trait == name or _same_trait(tests[name], trait)]
        if tests and not chosen:
            raise InputError(
                f'{path} holds results for {examples(dict.fromkeys(tests.values()), most=8)}, but not "{trait}". '
                "Give that trait's file or, if a column is its p-values under another name, name it in `columns` as p."
            )
        if len(chosen) != 1:
            raise InputError(
                f"{path}: which column holds the p-values? {listing} Name it in `columns` as p or neg_log10_p."
            )
        program, found["p"] = "rMVP", chosen[0]
    if "marker" not in found and not {"chrom", "pos"} <= found.keys():
        raise InputError(f"{path}: which column names the markers? {listing} Name it in `columns` as marker.")
    return program, found


def _numbers(path: Path, cells: pd.Series) -> pd.Series:
    values = to_numbers(cells)
    absent = is_missing(cells) | cells.str.fullmatch("(?i)[-+]?(nan|inf|infinity)")
    refuse_cells(path, cells, values.isna() & ~absent, "is not a number. Correct it or write NA.")
    return values


def _same_trait(written: str, trait: str) -> bool:
    """Programs change a name's case and punctuation, and R puts X before a digit."""
    return text.word(written) in (text.word(trait), f"x{text.word(trait)}")


def _marker_tests(path: Path, table: pd.DataFrame, found: dict[str, str], trait: str | None) -> pd.DataFrame:
    """Keep one trait's rows, without those of covariates and of TASSEL's model without a marker."""
    if "trait" in found:
        traits = [name for name in table[found["trait"]].unique() if name]
        same = [name for name in traits if trait in (name, None)] or [x for x in traits if _same_trait(x, trait or "")]
        if traits and trait and not same:
            raise InputError(
                f'{path} holds results for {examples(traits, most=8)}, but not "{trait}". '
                f'Give that trait\'s file, or correct the name in the column "{found["trait"]}".'
            )
        if len(same) > 1:
            raise InputError(f"{path} holds results for {examples(same, most=8)}. Name one as `trait`.")
        table = table[table[found["trait"]].isin(same or [""])]
    if "TEST" in table and len(tests := table["TEST"].unique()) > 1:
        if not (main := next((test for test in _MAIN_TESTS if test in tests), None)):
            raise InputError(f"{path} holds the tests {examples(tests, most=8)}. Keep only the rows of the marker's.")
        table = table[table["TEST"] == main]
    if "marker" in found and "trait" in found:
        table = table[table[found["marker"]] != "None"]
    return table


def _significance(path: Path, cells: dict[str, pd.Series]) -> tuple[pd.Series, pd.Series]:
    """The p-values and their -log10. A p of 0 ranks above every other, and stays finite so that it can be plotted."""
    given = cells.get("neg_log10_p", cells.get("p", pd.Series()))
    values = _numbers(path, given.str.lstrip("<")).mask(given.str.lower().isin(["inf", "infinity"]), np.inf)
    if "neg_log10_p" in cells:
        strength = values.abs() if (values.dropna() <= 0).all() else values
        refuse_cells(path, given, strength < -1e-6, "is not -log10 of a p-value. Name the right column in `columns`.")
        p = 10.0**-strength
        if "p" in cells:
            p = to_numbers(cells["p"]).fillna(p)
    else:
        p = values.mask(values == -9)
        advice = "is not a p-value. If the column holds -log10(p), name it in `columns` as neg_log10_p."
        refuse_cells(path, given, (p < 0) | (p > 1 + 1e-6), advice)
        with np.errstate(divide="ignore"):
            strength = 0.0 - np.log10(p.clip(upper=1))
            tiny = given[p < 1e-300].str.extract(r"(.*)[eE](.*)").dropna().apply(to_numbers)
            if len(tiny):
                strength[tiny.index] = -np.log10(tiny[0]) - tiny[1]
    finite = strength[np.isfinite(strength)].to_numpy()
    return p, strength.replace(np.inf, max(324, np.max(finite, initial=0) + 1))


def match_gwas(gwas: pd.DataFrame, markers: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Give the rows of a GWAS the names and positions of the genotypes' markers.

    Rows are matched by name, else by a position that only one marker has. Names that are mere numbers give way to
    positions. Of several rows for one marker, the most significant is kept.

    Parameters
    ----------
    gwas
        What `read_gwas` returns.
    markers
        `Genotypes.markers`.

    Returns
    -------
    DataFrame, str
        The rows that matched, and a sentence on how many did.
    """
    gwas = gwas.reset_index(drop=True)
    by_name = markers.index.get_indexer(gwas["marker"])
    if (by_name < 0).any():  # `gptools export` writes _ for a blank.
        exported = unique_match(markers.index.str.replace(r"\s", "_", regex=True), pd.Index(gwas["marker"]))
        by_name = np.where(by_name < 0, exported, by_name)
    by_place = unique_match(*marker_places(markers, gwas))
    by_name[gwas["marker"].str.isdigit().to_numpy() & (by_place >= 0) & (by_place != by_name)] = -1
    by_place[np.isin(by_place, by_name)] = -1
    rows = np.where(by_name >= 0, by_name, by_place)
    if not (rows >= 0).any():
        raise InputError(
            f"No marker of the GWAS ({examples(gwas['marker'])}) is among the genotypes' ({examples(markers.index)}), "
            "by name or by position. Check that both come from the same marker set or assembly."
        )
    table, found = gwas[rows >= 0].copy(), markers.iloc[rows[rows >= 0]]
    table["marker"] = found.index
    for column in ("chrom", "pos"):
        table[column] = found[column].set_axis(table.index).fillna(table[column])
    table = table.sort_values("neg_log10_p", ascending=False, kind="stable").drop_duplicates("marker").sort_index()
    named = int((by_name[table.index] >= 0).sum())
    description = (
        f"{len(table):,} of the {len(gwas):,} GWAS rows ({len(table) / len(gwas):.1%}) match a marker: "
        f"{named:,} by name and {len(table) - named:,} by position. "
        f"They cover {len(table) / len(markers):.1%} of the {len(markers):,} markers."
    )
    if (rows < 0).any():
        description += f" Unmatched: {examples(gwas['marker'][rows < 0])}."
    return table.reset_index(drop=True), description
