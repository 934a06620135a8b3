"""The genome as one interactive figure: the GWAS, gain, SHAP values and regions on one axis."""

import html
import json
from dataclasses import dataclass, field
from importlib.resources import files

import numpy as np
import pandas as pd

from gptools._util.scripts import plotly_script
from gptools.genotypes import positions_in
from gptools.plots.genome import GenomeAxis, highest_in_cells
from gptools.plots.style import shortened

TRACKS = {"neg_log10_p": "GWAS, -log10 p", "gain": "XGBoost gain", "shap": "Mean |SHAP|"}
MOST_UNTHINNED = 5000
MOST_BYTES = 900_000
MOST_PLACES = 60  # Of each kind, in the list of places to go to


@dataclass(frozen=True)
class GenomeTracks:
    """The figure as a notebook's output. A frame keeps its scripts and styles apart from the notebook's."""

    data: str = field(repr=False)
    """What is drawn, as JSON."""

    @property
    def page(self) -> str:
        """A page of its own, which needs no network."""
        template = files("gptools.plots").joinpath("tracks.html").read_text(encoding="utf-8")
        return template.replace("<!-- plotly -->", plotly_script()).replace("/* data */", self.data)

    def _repr_html_(self) -> str:
        return (
            '<iframe title="The genome" style="width: 100%; height: 660px; border: 0; break-inside: avoid" '
            f'srcdoc="{html.escape(self.page)}">Trust this notebook to see the genome.</iframe>'
        )


def genome_tracks(
    markers: pd.DataFrame,
    gwas: pd.DataFrame,
    loci: pd.DataFrame,
    threshold: float,
    gains: pd.DataFrame,
    shap: pd.DataFrame,
    regions: pd.DataFrame,
    *,
    lower_is_better: bool = False,
    has_classes: bool = False,
) -> GenomeTracks:
    """Three tracks that zoom together, and name the marker under the pointer with its favourable allele.

    Parameters
    ----------
    markers
        `Genotypes.markers`, for the positions and the alleles.
    gwas, loci, threshold
        As for `manhattan`. Effects and favourable alleles come from the GWAS's `effect` and `effect_allele`.
    gains, shap, regions
        The tables of `regions.gains`, `explain.summary` and `regions.find_regions`.
    lower_is_better
        Whether the favourable allele is the one that lowers the trait.
    has_classes
        Whether the trait has classes. The allele that goes with the GWAS's `class` is then named instead.

    Returns
    -------
    The figure. Beyond 5,000 markers it is thinned: it keeps the top markers of each track, the highest of each
    stretch of the genome, and the lead markers of loci and regions.
    """
    table = markers[["chrom", "pos", "ref", "alt"]].rename_axis("marker").reset_index()
    if table["pos"].isna().all():  # An imported GWAS may bring the map.
        table = table.drop(columns=["chrom", "pos"]).merge(gwas[["marker", "chrom", "pos"]], how="left", on="marker")
    genome = GenomeAxis(table)
    table["x"] = genome.of(table)
    for column, source in zip(TRACKS, (gwas, gains.groupby("marker", as_index=False)["gain"].max(), shap), strict=True):
        rows = positions_in(pd.Index(source["marker"]), markers.index)
        table[column] = np.append(source[column].to_numpy(float, na_value=np.nan), np.nan)[rows]
    table["is_locus"] = table["marker"].isin(loci["marker"])
    leads = table["marker"].isin([*loci.nlargest(1000, "neg_log10_p")["marker"], *regions["lead_marker"]]).to_numpy()
    facts = {
        "tracks": TRACKS,
        "threshold": -np.log10(threshold),
        "total": len(table),
        "width": genome.width,
        "title": genome.title,
        "ticks": [[*shortened([name], 12), x] for name, x in genome.middles().items()],
        "regions": _places(genome, regions),
        "loci": _places(genome, loci.assign(start=loci["pos"], end=loci["pos"]).dropna(subset="pos").head(MOST_PLACES)),
        "chromosomes": _places(genome, _longest_chromosomes(genome)),
    }
    for detail in (1, 0.5, 0.25, 0.1):  # Long names leave room for fewer points.
        few = detail == 1 and len(table) <= MOST_UNTHINNED
        shown = table if few else table[leads | _peaks(table, detail)]
        tests = gwas[gwas["marker"].isin(shown["marker"])].drop_duplicates("marker").set_index("marker")
        notes = _effects(shown, tests, lower_is_better, has_classes)
        shown = shown.assign(odd=genome.numbers(shown["chrom"]) % 2, effect=notes, x=shown["x"].round())
        for column in TRACKS:
            shown[column] = [float(f"{value:.3g}") for value in shown[column]]
        points = json.loads(shown.to_json(orient="split", index=False, double_precision=15))
        data = json.dumps(facts | points, separators=(",", ":"), ensure_ascii=False).replace("<", r"\u003c")
        if len(html.escape(data).encode()) < MOST_BYTES:
            break
    return GenomeTracks(data)


def _peaks(table: pd.DataFrame, detail: float) -> np.ndarray:
    """For each track: its top markers, the highest in each narrow stretch, and enough lower ones to show its shape."""
    kept, x = np.zeros(len(table), bool), table["x"].to_numpy()
    for column in TRACKS:
        y = table[column].where(table[column] > 0)
        kept[y.dropna().nlargest(int(400 * detail)).index] = True
        kept |= highest_in_cells(x, y.to_numpy(), int(800 * detail), 1)
        kept |= highest_in_cells(x, y.to_numpy(), int(100 * detail), 16)
    return kept


def _effects(shown: pd.DataFrame, tests: pd.DataFrame, lower_is_better: bool, has_classes: bool) -> list[list[str]]:
    """For each marker: its effect, the allele that has it, the favourable (or the class's) allele, and any class."""
    names_alleles = "effect_allele" in tests
    tests = tests.reindex(index=shown["marker"], columns=["effect", "effect_allele", "class"])
    alleles = (shown[side].astype("str").fillna("").str.upper() for side in ("ref", "alt"))
    letters = tests["effect_allele"].astype("str").fillna("").str.upper().replace(["NA", "."], "")
    notes = []
    for ref, alt, counted, effect, name in zip(*alleles, letters, tests["effect"], tests["class"], strict=True):
        other = {ref: alt, alt: ref}.get(counted) or f"not {counted}"
        if not counted and not alt and names_alleles:  # Dosages without letters were tested as they are.
            counted, other = "the counted allele", "the uncounted allele"
        is_directed = counted and pd.notna(effect) and effect != 0 and (pd.notna(name) or not has_classes)
        is_good = (effect > 0) != (lower_is_better and not has_classes)
        size = "" if pd.isna(effect) else np.format_float_positional(effect, 3, fractional=False, trim="-", sign=True)
        good = (counted if is_good else other) if is_directed else ""
        notes.append([size, counted, good, *([str(name) if pd.notna(name) else ""] if has_classes else [])])
    return notes


def _longest_chromosomes(genome: GenomeAxis) -> pd.DataFrame:
    lengths = genome.lengths[genome.lengths.rank(method="first", ascending=False) <= MOST_PLACES]
    return pd.DataFrame({"chrom": lengths.index, "start": 0, "end": lengths.to_numpy()})


def _places(genome: GenomeAxis, stretches: pd.DataFrame) -> list[dict[str, object]]:
    """Each stretch's chromosome, start and end, and where on the axis that chromosome starts."""
    places = stretches[["chrom", "start", "end"]].assign(offset=genome.starts.reindex(stretches["chrom"]).to_numpy())
    return json.loads(places.dropna().to_json(orient="records"))
