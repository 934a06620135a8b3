"""The `gptools` command. Each command imports what it needs, so that `--help` is quick."""

import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

import gptools
from gptools._util.errors import InputError, examples
from gptools._util.files import atomic

app = typer.Typer(
    help=gptools.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="The study file.")]
TableFile = Annotated[Path, typer.Option("--output", "-o", help="The table to write: .tsv, .csv or .xlsx.")]
MapFile = Annotated[Path | None, typer.Option(help="Marker positions, for a matrix that has none.")]
Coding = Annotated[str | None, typer.Option(help="0/1/2, -1/0/1 or dart, where a matrix leaves it open.")]
MinCoverage = Annotated[float, typer.Option(min=0, max=1, help="The share of the model's markers needed.")]
Ploidy = Annotated[int | None, typer.Option(help="Scale calls of a lower ploidy up to this one.")]
TrustCoding = Annotated[bool, typer.Option("--trust-coding", help="Take unknown alleles to be as in training.")]


def _with_flags(message: str, names: Iterable[str]) -> str:
    """Call a method's arguments by their flags."""
    for name in names:
        message = message.replace(f"`{name}`", f"`--{name.replace('_', '-')}`")
    return message


@contextmanager
def _plain_errors(flags: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {_with_flags(str(error), flags)}", err=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        typer.echo("Interrupted. What was finished is kept.", err=True)
        raise typer.Exit(130) from None


@app.callback(invoke_without_command=True)
def main(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    if version:
        typer.echo(f"gptools {gptools.__version__}")


@app.command()
def run(
    study: StudyFile,
    trait: Annotated[list[str] | None, typer.Option(help="Run only this trait; may be repeated.")] = None,
    stages: Annotated[str, typer.Option(help="Stages, separated by commas. Those that they need run too.")] = "",
    output: Annotated[Path | None, typer.Option(help="The folder for results, in place of the study's.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="The address of a Dask scheduler to run on.")] = None,
) -> None:
    """Run the notebooks for each trait, and write the reports."""
    from gptools.study import Study
    from gptools.study.config.layout import INDEX
    from gptools.study.run.runner import run_study
    from gptools.study.scaffold import upgrade_notebooks

    with _plain_errors():
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` and job schedulers then act like Ctrl-C.
        overrides: dict[str, str | None] = {"output": str(output.absolute())} if output else {}
        overrides |= {"cluster.scheduler": scheduler, "cluster.slurm_jobs": None} if scheduler else {}
        opened = Study.open(study, overrides)
        for note in upgrade_notebooks(opened.parameters):
            typer.echo(note)
        failures = run_study(opened, traits=trait or (), stages=stages.replace(",", " ").split())
        typer.echo(f"Reports: {opened.output.resolve() / INDEX}")
        if failures:
            raise InputError(
                "Some traits failed.\n" + "\n".join(f"  {name}: {cause}" for name, cause in failures.items())
            )


@app.command()
def explore(
    study: StudyFile,
    stages: Annotated[str, typer.Option(help="Stages, separated by commas. Those that they need run too.")],
    trait: Annotated[str | None, typer.Option(help="The study's first by default.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="An override; may be repeated.")
    ] = None,
) -> None:
    """Run notebooks with overrides, as in JupyterLab. The results of `gptools run` stay as they are."""
    from gptools.study.run.explore import explore_stages, read_overrides

    with _plain_errors():
        for line in explore_stages(study, trait, stages.replace(",", " ").split(), read_overrides(settings or [])):
            typer.echo(line)


@app.command()
def check(study: StudyFile) -> None:
    """Show what was understood from each file. No model is run."""
    from gptools.study import Study
    from gptools.study.run.check import describe_study
    from gptools.study.scaffold import check_notebooks, upgrade_notebooks

    with _plain_errors():
        faults: list[str] = []
        opened = Study.open(study)
        for line in chain(upgrade_notebooks(opened.parameters), describe_study(opened, faults)):
            typer.echo(line)
        check_notebooks(opened.parameters)
        if faults:
            raise InputError(f"These traits would fail: {examples(faults, most=10)}.")
        typer.echo("\nNo faults found.")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the study will live.")],
    genotypes: Annotated[Path | None, typer.Option(help="Your genotype file.")] = None,
    phenotypes: Annotated[Path | None, typer.Option(help="Your table of traits.")] = None,
    hybrid_parents: Annotated[str, typer.Option(help="For hybrids: their parents' two columns, as female,male.")] = "",
) -> None:
    """Write a commented study file and editable notebooks. With no files, set up the simulated demo."""
    from gptools.study.scaffold import init_study

    with _plain_errors():
        path = init_study(folder, genotypes, phenotypes, [name.strip() for name in hybrid_parents.split(",") if name])
        typer.echo(f"Wrote {path} and its notebooks. Next: `gptools check` on it, then `gptools run`.")


@app.command()
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR", help="A model folder.")],
    genotypes: Annotated[list[Path], typer.Argument(help="The lines to score, in any supported format.")],
    output: TableFile,
    map: MapFile = None,
    coding: Coding = None,
    min_coverage: MinCoverage = 0.5,
    ploidy: Ploidy = None,
    trust_coding: TrustCoding = False,
    records: Annotated[Path | None, typer.Option(help="The lines' new records, to show how the model did.")] = None,
    secondary: Annotated[Path | None, typer.Option(help="Their records of the model's secondary traits.")] = None,
    trait: Annotated[str | None, typer.Option(help="The column of --records; by default the model's trait.")] = None,
    environment: Annotated[list[str] | None, typer.Option(help="A column that names trials; may be repeated.")] = None,
    block: Annotated[list[str] | None, typer.Option(help="A column of blocks, or rep,block; may be repeated.")] = None,
    covariate: Annotated[list[str] | None, typer.Option(help="A column to adjust for; may be repeated.")] = None,
    accept_values: Annotated[bool, typer.Option("--accept-values", help="Keep records far from the rest.")] = False,
) -> None:
    """Score lines with a saved model. An audit of the markers is written beside the table."""
    from gptools.prediction import Predictor
    from gptools.study.output import scoring
    from gptools.study.output.next_season import against_records, with_secondary_records

    with _plain_errors():
        if not records and (trait or (not secondary and (environment or block or covariate))):
            raise InputError("--trait, --environment, --block and --covariate describe the file of --records. Give it.")
        scoring.check_replaceable(output, with_records=bool(records))
        predictor = Predictor.load(model)
        predictions = scoring.score_file(
            predictor,
            genotypes,
            map=map,
            coding=coding,
            ploidy=ploidy,
            records=records or secondary,
            min_coverage=min_coverage,
            trust_coding=trust_coding,
        )
        realised, notes = None, list[str]()
        design = {"environment": environment or (), "blocks": block or (), "covariates": covariate or ()}
        predictions, on_secondary = with_secondary_records(
            predictor, predictions, secondary, min_coverage, accept_values, **design
        )
        if records:
            realised, notes = against_records(predictor, predictions, records, trait, accept_values, **design)
        for path in scoring.write_predictions(predictions, output, realised):
            typer.echo(f"An earlier file, which may hold your edits, is kept as {path}")
        table = predictions.table
        typer.echo("\n".join([predictions.harmonised.describe(), *on_secondary]))
        far = (
            f", {table['far_from_training'].sum():,} far from the training set" if "far_from_training" in table else ""
        )
        typer.echo(f"Predicted {table['prediction'].count():,} of {len(table):,} lines{far}.")
        typer.echo(f"Wrote {output} and {scoring.audit_path(output)}")
        if realised:
            typer.echo("\n".join(["", *notes, realised.describe()]))
            typer.echo("Wrote {} and {}".format(*scoring.realised_paths(output)))


@app.command()
def crosses(
    model: Annotated[Path, typer.Argument(metavar="MODEL_DIR", help="A model folder.")],
    genotypes: Annotated[list[Path], typer.Argument(help="The candidates, in any supported format.")],
    output: TableFile,
    n_crosses: Annotated[int | None, typer.Option(help="10, or fewer among few lines.")] = None,
    inbreeding_rate: Annotated[float | None, typer.Option(help="The share of diversity to lose at most; 0.1.")] = None,
    progeny: Annotated[str | None, typer.Option(help="dh, ril or outbred; by default as the lines suggest.")] = None,
    selected_share: Annotated[float, typer.Option(help="The share of a cross's progeny that will be kept.")] = 0.1,
    cm_per_mb: Annotated[float, typer.Option(help="Recombination, where the model's map has no cM.")] = 1,
    phases: Annotated[str, typer.Option(help="Heterozygous parents' phases follow ld, or are equal.")] = "ld",
    max_uses: Annotated[int | None, typer.Option(help="The most crosses of one parent.")] = None,
    available: Annotated[Path | None, typer.Option(help="A list of the lines that can be parents.")] = None,
    sexes: Annotated[Path | None, typer.Option(help="A table of each line's sex or pool, or a .fam.")] = None,
    females: Annotated[Path | None, typer.Option(help="A list of the females, or of the first pool.")] = None,
    males: Annotated[Path | None, typer.Option(help="A list of the males, or of the second pool.")] = None,
    forced: Annotated[Path | None, typer.Option(help="A table of crosses to make.")] = None,
    forbidden: Annotated[Path | None, typer.Option(help="A table of crosses not to make.")] = None,
    further: Annotated[list[Path] | None, typer.Option("--and", help="A further model, for an index.")] = None,
    weight: Annotated[list[float] | None, typer.Option(help="For an index: each model's, per genetic SD.")] = None,
    economic_weight: Annotated[list[float] | None, typer.Option(help="Or each model's, per unit of its trait.")] = None,
    desired_gain: Annotated[list[float] | None, typer.Option(help="Or each trait's change, in its units.")] = None,
    hold: Annotated[list[Path] | None, typer.Option(help="A further model, whose trait must not change.")] = None,
    map: MapFile = None,
    coding: Coding = None,
    min_coverage: MinCoverage = 0.5,
    ploidy: Ploidy = None,
    trust_coding: TrustCoding = False,
) -> None:
    """Plan crosses among the lines of a file, with saved models."""
    given = dict(locals())
    from gptools.study.config.parameters import Crosses
    from gptools.study.output import crossing

    settings = Crosses.model_construct(**{name: given[name] for name in Crosses.model_fields})
    reading = {name: given[name] for name in ("map", "coding", "ploidy", "min_coverage", "trust_coding")}
    with _plain_errors(flags=given):
        crossing.check_plan_replaceable(output)
        goal = crossing.Goal(weight or (), economic_weight or (), desired_gain or (), hold or ())
        plan, notes = crossing.plan_from_models([model, *(further or [])], goal, genotypes, settings, **reading)
        notes = [_with_flags(note, given) for note in notes]
        crossing.write_plan(plan, notes, output)
        typer.echo("\n".join(notes))
        typer.echo(f"Wrote {output}")


@app.command()
def formulas(
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path("formulas.html"),
) -> None:
    """Write the explorer of accuracy formulas, as one page that works offline."""
    from gptools import explorer

    with _plain_errors():
        page = explorer.page().encode()
        if output.exists() and output.read_bytes() != page:
            raise InputError(f"{output} exists already. Remove it, or choose another name with --output.")
        with atomic(output) as draft:
            draft.write_bytes(page)
        typer.echo(f"Wrote {output}")


@app.command()
def export(study: StudyFile, folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")]) -> None:
    """Write the training set for an outside GWAS program, and the list of test samples."""
    from gptools.study import Study
    from gptools.study.export import export_training, instructions

    with _plain_errors():
        opened = Study.open(study, {"gwas.file": None})
        for path in export_training(opened, folder):
            typer.echo(f"Wrote {path}")
        typer.echo(instructions(folder))
