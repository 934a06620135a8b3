"""Every parameter of a study, with its default and its meaning. The defaults are the `standard` recipe."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator

from gptools.io.layouts import SHEET


def _as_list(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    return (info.context or {}).get("folder", Path()) / path.expanduser()


StudyPath = Annotated[Path, AfterValidator(_beside_study)]
type Several[Item] = Annotated[list[Item], BeforeValidator(_as_list)]
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
SlurmName = Annotated[str, Field(pattern=r"^[\w.,:@+-]+$")]  # It becomes part of a shell script.
FinalModel = Literal["rrb", "rf", "dnn", "cnn"]
ComparedModel = Literal["gblup", "rkhs", "bayes", "ensemble", "xgboost", "rf", "cnn", "dnn"]


def setting(default: Any, meaning: str, **limits: Any) -> Any:
    return Field(default, description=meaning, **limits)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Qc(Section):
    min_maf: float = setting(0.01, "Markers with a rarer minor allele in the training set are dropped.", ge=0, le=0.5)
    max_marker_missing: Share = setting(0.8, "Markers with a larger share of missing calls are dropped.")
    max_sample_missing: Share = setting(0.9, "Samples with a larger share missing at the kept markers are dropped.")
    max_marker_heterozygosity: Share = setting(1.0, "Markers that are heterozygous more often are dropped.")
    max_sample_heterozygosity: Share = setting(1.0, "Samples that are heterozygous more often are dropped.")
    keep_one_in: Count = setting(1, "Even thinning along the genome. The GWAS still sees the unthinned markers.")
    max_r2: Share | None = setting(None, "LD pruning: the largest r² with a kept marker among the 50 before.")
    fill: Literal["auto", "impute", "mean", "most_frequent"] = setting(
        "auto", "How a missing call is imputed: impute (from linked markers), mean, most_frequent, or auto to choose."
    )

    @property
    def imputes(self) -> bool:
        return self.fill in ("auto", "impute")

    @property
    def for_markers(self) -> dict[str, float]:
        """The arguments of `qc.screen` for markers."""
        return {
            "min_maf": self.min_maf,
            "max_missing": self.max_marker_missing,
            "max_heterozygosity": self.max_marker_heterozygosity,
        }

    @property
    def for_samples(self) -> dict[str, float]:
        return {"max_missing": self.max_sample_missing, "max_heterozygosity": self.max_sample_heterozygosity}

    @property
    def for_thinning(self) -> dict[str, Any]:
        return {"keep_one_in": self.keep_one_in, "max_r2": self.max_r2}


class Gwas(Section):
    method: Literal["mlm", "farmcpu"] = setting("mlm", "mlm or farmcpu; used when no file is given.")
    n_pcs: int = setting(3, "Principal components as fixed effects.", ge=0, le=50)
    bins: Literal["emma", "static"] = setting("emma", "How FarmCPU chooses its bin size: emma or static.")
    file: StudyPath | None = setting(None, "A result to import; {trait} stands for the trait's name.")
    samples: Literal["training", "independent"] | None = setting(
        None, "The samples that it saw: training or independent."
    )
    columns: dict[str, str] = setting({}, "The file's names for marker, chrom, pos and p, if they are not recognised.")
    threshold: float | None = setting(None, "The significant p; 0.05 / markers by default.", gt=0, le=1)
    clump_r2: Share = setting(0.2, "Significant markers with this r² to a stronger one join its locus.")
    clump_window: Count = setting(5_000_000, "How far a locus reaches from its lead marker, in base pairs.")

    @model_validator(mode="after")
    def _declared(self) -> Self:
        if self.file and not self.samples:
            raise ValueError("an imported GWAS needs `samples: training` or `samples: independent`, to say what it saw")
        return self


class Select(Section):
    method: Literal["rrb", "bts", "both"] = setting("rrb", "rrb (ridge regression), bts (bootstrap trees) or both.")
    target_r: float = setting(1.0, "A fold stops at this validation r.", gt=0, le=1)
    increment: Share = setting(0.00005, "The gain in validation r for which a candidate is kept.")
    stop_share: float = setting(0.2, "A fold stops after rejecting this share of the markers in a row.", gt=0, le=1)
    initial: Count = setting(1, "How many top markers a fold starts with, when none are preset.")
    preset: StudyPath | None = setting(None, "A list of markers that every fold starts with.")
    step: Count = setting(1, "Markers tried at a time.", le=100)
    all_marker_scores: bool = setting(False, "Also score each fold with all markers.")
    clump_r2: Share | None = setting(None, "Thin the ranking first, to the lead markers of clumps with this r².")
    models: Several[FinalModel] = setting(["rrb", "rf", "dnn", "cnn"], "The final models.", min_length=1)
    repeats: Count = setting(10, "Random 80:20 splits for each final model on the selected markers.")
    baseline_repeats: Count = setting(1, "The same on all markers and on the top percents.")
    top_percents: Several[Annotated[float, Field(gt=0, le=100)]] = setting([0.5, 1, 2, 3], "Baselines from the GWAS.")


class Compare(Section):
    models: Several[ComparedModel] = setting(list(get_args(ComparedModel)), "The models; GBLUP is always among them.")
    search_iterations: int = setting(20, "Candidates in XGBoost's search; 0 for no search.", ge=0)
    search_folds: int = setting(3, "Inner folds of that search.", ge=2)
    keep_best_fold: bool = setting(False, "Also score each model's best fold on the test set, as Gill et al. do.")
    secondary_traits: dict[str, Several[str]] = setting(
        {}, "By trait: other traits that may help to predict it. MultiTrait then joins its models."
    )
    candidates_have: Several[str] = setting([], "Those of them that the lines to be predicted will have records of.")

    @property
    def helping_traits(self) -> list[str]:
        """The secondary traits of all targets."""
        return list(dict.fromkeys(chain.from_iterable(self.secondary_traits.values())))

    @model_validator(mode="after")
    def _secondary_to_another(self) -> Self:
        if own := [trait for trait, names in self.secondary_traits.items() if trait in names]:
            raise ValueError(f'"{own[0]}" cannot be its own secondary trait')
        if unnamed := [name for name in self.candidates_have if name not in self.helping_traits]:
            raise ValueError(f'"{unnamed[0]}" is in `compare.candidates_have`, but not in `compare.secondary_traits`')
        return self


class Regions(Section):
    top: Count = setting(20, "How many markers, by gain, count as important; with over two classes, for each.")
    min_markers: Count = setting(3, "The fewest top markers that make a region.")
    max_gap: Count | None = setting(None, "The widest gap in a region, in base pairs; by default from the decay of LD.")
    resamples: int = setting(20, "Fits on half of the samples, to see how often a region recurs.", ge=2)
    reduced_share: float = setting(0.1, "The share of markers kept as reduced input.", gt=0, le=1)
    genes: StudyPath | None = setting(None, "A GFF3 file, to list the genes in each region.")


class Panel(Section):
    size: Count = setting(384, "Markers on the panel.", le=10_000)
    curve: Several[Annotated[int, Field(ge=1, le=10_000)]] = setting([24, 48, 96, 192, 384, 768], "Sizes to compare.")
    include: StudyPath | None = setting(None, "A list of markers that must be on it.")
    exclude: StudyPath | None = setting(None, "A list of markers that must not be on it, nor be backups.")
    traits: Several[str] = setting([], "Traits that share one panel. It is designed in the folder of the first.")


class Predict(Section):
    genotypes: StudyPath | None = setting(None, "A further genotype file to score.")
    min_coverage: Share = setting(0.5, "That file is refused if it has a smaller share of the model's markers.")


class Hybrids(Section):
    pools: int | None = setting(
        None, "2 pools of parents, or 1 for a diallel; by default from the crosses.", ge=1, le=2
    )
    repeats: Count = setting(3, "Draws of the folds of parents, which score hybrids of untested lines.", le=50)


class Merit(Section):
    economic_weights: dict[str, float] = setting({}, "By trait: the worth of one of its own units, for an index.")
    desired_gains: dict[str, float] = setting({}, "Or by trait: the change wanted, in its units. Proportions count.")
    hold: Several[str] = setting([], "Traits that selection on the index must leave unchanged.")
    selected_share: float = setting(0.1, "The share of lines selected, for the expected response.", gt=0, lt=1)


class Crosses(Section):
    n_crosses: int | None = setting(None, "Crosses in the plan; 10, or fewer among few lines.", ge=1, le=1000)
    inbreeding_rate: Share | None = setting(
        None, "The share of the diversity that may be lost; 0.1, or else the least that is possible."
    )
    progeny: Literal["dh", "ril", "outbred"] | None = setting(
        None, "dh, ril or outbred; by default dh (doubled haploids) if the lines are inbred."
    )
    selected_share: float = setting(0.1, "The share of a cross's progeny that will be kept.", gt=0, le=1)
    cm_per_mb: float = setting(1, "Recombination, where the map has no centimorgans.", gt=0)
    phases: Literal["ld", "equal"] = setting(
        "ld", "A heterozygous parent's unknown phases follow the lines' LD (ld), or are all equally likely (equal)."
    )
    max_uses: Count | None = setting(None, "The most crosses of one parent.")
    available: StudyPath | None = setting(None, "A list of the lines that can be parents; all by default.")
    sexes: StudyPath | None = setting(
        None, "A table of each line's sex or pool, or a .fam; by default the phenotypes' column sex or gender."
    )
    females: StudyPath | None = setting(None, "A list of the females, or of the first pool; else all but the males.")
    males: StudyPath | None = setting(None, "A list of the males, or of the second pool; else all but the females.")
    forced: StudyPath | None = setting(None, "A table of crosses to make, with a column for each parent.")
    forbidden: StudyPath | None = setting(None, "A table of crosses not to make.")


class Formulas(Section):
    growth: float = setting(2, "The forecast is for this many times the present training set.", ge=1, le=100)
    ne: float = setting(100, "The effective population size, for Goddard's formula of 2009.", ge=1)


class Environments(Section):
    by: Several[str] = setting([], "Columns, such as the site, whose levels join trials into one environment.")
    target_columns: Several[str] = setting([], "Columns that describe environments; each value names a target.")
    targets: dict[str, Annotated[Several[str], Field(min_length=1)]] = setting(
        {}, "By name of a target: its environments."
    )
    factors: Count | None = setting(None, "Factors in the genetic covariance; 2 in a large table by default.", le=10)
    rounds: Count | None = setting(
        None, "Of the 5 folds of cells and of environments, how many are run; 2 in a large table by default.", le=5
    )


class Cluster(Section):
    scheduler: str | None = setting(None, "The address of a running Dask scheduler.")
    slurm_jobs: Count | None = setting(
        None, "Or the most SLURM jobs to have at once; each runs one notebook at a time."
    )
    cores: Count = setting(1, "The cores of each notebook.")
    queue: SlurmName | None = setting(None, "The SLURM partition.")
    account: SlurmName | None = setting(None, "The SLURM account.")
    walltime: SlurmName = setting("04:00:00", "A job's time limit. A stage must fit within it.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if self.scheduler and self.slurm_jobs:
            raise ValueError("a cluster has either `scheduler` or `slurm_jobs`, not both")
        return self

    @property
    def wanted(self) -> bool:
        return bool(self.scheduler or self.slurm_jobs)


class Parameters(Section):
    genotypes: Several[StudyPath] = setting(..., "The genotype file, or several to merge.", min_length=1)
    phenotypes: StudyPath = setting(..., "The table of traits: a row for each line, or for each plot.")
    map: StudyPath | None = setting(None, "Marker positions, for a matrix that has none.")
    pedigree: StudyPath | None = setting(
        None, "A table of lines and their parents; lines without genotypes then count."
    )
    ploidy: Count | None = setting(None, "Taken from the genotype file by default.")
    coding: Literal["0/1/2", "-1/0/1", "dart"] | None = setting(
        None, "0/1/2, -1/0/1 or dart (2 is the heterozygote), for a matrix whose values do not tell."
    )
    sample_column: str | None = setting(None, "The column of IDs; by default the one that matches the genotypes.")
    hybrid_parents: Several[str] = setting([], "For records of hybrids: the two columns that name their parents.")
    sheets: Several[str] = setting([], "The workbook's sheet, or several to stack; each is then an environment.")
    accept_values: dict[str, Several[float | Literal["all"]]] = setting(
        {}, "By column: values that are right although they lie very far from the rest, or all."
    )
    keep_rows: dict[str, Several[str]] = setting({}, "By column: the values whose rows are used, as in {year: 2026}.")
    drop_rows: dict[str, Several[str]] = setting({}, "By column: the values whose rows are left out.")
    traits: Several[str] = setting([], "Columns to analyse; by default every usable one.")
    kinds: dict[str, Literal["quantitative", "binary", "multiclass", "text"]] = setting(
        {}, "By column: quantitative, binary, multiclass, or text (for a covariate that is a factor)."
    )
    lower_is_better: Several[str] = setting([], "Traits for which rank 1, and the favourable allele, are the lowest.")
    wanted_class: dict[str, str] = setting(
        {}, "By class trait: the class that you want. Lines are ranked by its probability."
    )
    index: dict[str, float] = setting({}, "Each trait's weight, per genetic standard deviation, in a selection index.")
    covariates: Several[str] = setting([], "Columns fitted as fixed effects.")
    weights: str | None = setting(None, "A column with each phenotype's precision.")
    groups: Several[str] = setting(
        [],
        "The column, or columns such as mother and father, that name a family. Its lines are held out together.",
    )
    environment: Several[str] = setting([], "The column, or columns such as year and site, that name a plot's trial.")
    environment_columns: dict[str, Annotated[Several[str], Field(min_length=2)]] = setting(
        {}, "By name of a new trait: the columns that hold it in several environments."
    )
    blocks: Several[Several[str]] = setting([], "Columns of blocks within an environment; [[rep, block]] nests them.")
    test_samples: StudyPath | None = setting(None, "A list of the test samples; drawn at random by default.")
    test_share: float = setting(0.2, "The share of samples drawn for the test set.", gt=0, lt=1)
    folds: int = setting(5, "Folds of the training set, for selection and for cross-validation.", ge=2, le=100)
    recipe: Literal["standard", "gmstool", "gill"] = setting(
        "standard", "A set of defaults: standard, gmstool or gill."
    )
    model_settings: Literal["standard", "paper"] = setting(
        "standard", "Trees and networks on a budget (standard), or as published (paper)."
    )
    max_markers: Count | None = setting(5000, "The most markers that trees and networks see; null for all.")
    seed: int = setting(1, "Seeds every random draw.", ge=0, lt=2**31)
    output: StudyPath | None = setting(None, "The folder for results; outputs/<study file's name> by default.")
    notebooks: StudyPath = setting("notebooks", "A folder of edited notebooks, used in place of the built-in ones.")
    memory: float | None = setting(
        None, "The gigabytes that a run, or each job on a cluster, may use; all by default.", gt=0
    )
    qc: Qc = setting({}, "Which samples and markers are usable?")
    gwas: Gwas = setting({}, "Which markers are associated?")
    select: Select = setting({}, "Which markers predict?")
    compare: Compare = setting({}, "Which model predicts best?")
    regions: Regions = setting({}, "Which regions matter?")
    panel: Panel = setting({}, "How few markers are enough?")
    predict: Predict = setting({}, "How good are the unphenotyped lines?")
    hybrids: Hybrids = setting({}, "Which hybrids should I test?")
    merit: Merit = setting({}, "Which lines are best over several traits?")
    crosses: Crosses = setting({}, "Which crosses should I make?")
    formulas: Formulas = setting({}, "What accuracy can a design reach?")
    environments: Environments = setting({}, "Do lines rank alike everywhere?")
    cluster: Cluster = setting({}, "Where do the notebooks run? On this machine by default.")

    model_config = ConfigDict(validate_default=True, protected_namespaces=())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.gwas.file and not self.test_samples:
            raise ValueError(
                "an imported GWAS needs `test_samples`, since a split drawn now would overlap the samples that it saw. "
                "`gptools export STUDY.yaml FOLDER` draws the split, and writes the training set for your program"
            )
        if self.blocks and not self.trial_columns:
            raise ValueError("`blocks` lie within environments, so name the `environment` column too")
        if self.hybrid_parents and not len(set(self.hybrid_parents)) == len(self.hybrid_parents) == 2:
            raise ValueError("`hybrid_parents` names two different columns, as in [female, male]")
        if self.hybrid_parents and self.pedigree:
            raise ValueError("a study of hybrids takes their parents from `hybrid_parents`, so leave out `pedigree`")
        if both := set(self.traits) & set(self.design_columns):
            raise ValueError(f'"{min(both)}" cannot be both a trait and a covariate, weight, group or trial column')
        return self

    @model_validator(mode="after")
    def _one_goal(self) -> Self:
        merit = self.merit
        if sum(map(bool, (self.index, merit.economic_weights, merit.desired_gains))) > 1:
            raise ValueError("an index has only one of `index`, `merit.economic_weights` and `merit.desired_gains`")
        if (merit.hold or merit.economic_weights or merit.desired_gains) and not self.index_traits:
            raise ValueError("an index needs a weight or a desired gain, other than 0, for a trait that is not held")
        if moved := [name for name in merit.hold if merit.desired_gains.get(name)]:
            raise ValueError(f'"{moved[0]}" cannot be in `merit.hold` and have a desired gain')
        return self

    @property
    def index_goal(self) -> dict[str, float]:
        """The weights or the desired gains of the selection index."""
        return self.index or self.merit.economic_weights or self.merit.desired_gains

    @property
    def index_traits(self) -> list[str]:
        """The traits of the selection index, if there is one."""
        aims = any(value for name, value in self.index_goal.items() if name not in self.merit.hold)
        return list(dict.fromkeys([*self.index_goal, *self.merit.hold])) if aims else []

    @property
    def design_columns(self) -> list[str]:
        """The columns of the phenotype table that describe the samples or the trial."""
        return list(dict.fromkeys([*self.covariates, *filter(None, [self.weights]), *self.label_columns]))

    @property
    def groups_name(self) -> str:
        return " / ".join(self.groups)

    @property
    def label_columns(self) -> list[str]:
        """Those of them that hold names, even if they look like numbers."""
        return [*self.groups, *self.hybrid_parents, *self.trial_columns, *chain.from_iterable(self.blocks)]

    @property
    def columns_of_environments(self) -> list[str]:
        """Those that hold a trait's environments, or that group environments. They are no traits by default."""
        section = self.environments
        return [*chain.from_iterable(self.environment_columns.values()), *section.by, *section.target_columns]

    @property
    def trial_columns(self) -> list[str]:
        """`environment`, and the column that names stacked sheets unless it has been given another role."""
        roles = [*self.environment, *self.covariates, *self.groups, *chain.from_iterable(self.blocks)]
        return [*self.environment, SHEET] if len(set(self.sheets)) > 1 and SHEET not in roles else self.environment


RECIPES: dict[str, dict[str, Any]] = {
    "standard": {},
    "gmstool": {
        "model_settings": "paper",
        "max_markers": None,
        "qc": {"fill": "most_frequent"},
        "select": {"method": "both", "repeats": 50, "baseline_repeats": 50},
    },
    "gill": {
        "model_settings": "paper",
        "max_markers": None,
        "folds": 10,
        "qc": {"min_maf": 0.05, "fill": "most_frequent"},
        "gwas": {"method": "farmcpu"},
        "compare": {"search_iterations": 32, "search_folds": 5, "keep_best_fold": True},
        "regions": {"max_gap": 100_000},
    },
}


def described(section: type[Section] = Parameters, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Each parameter's dotted name, default and meaning."""
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from described(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field.default, field.description or ""
