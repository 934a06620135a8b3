"""The `gptools` command. Each command imports what it needs, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

import gptools
from gptools.errors import InputError, examples

app = typer.Typer(
    help=gptools.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="The study file.")]


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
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
) -> None:
    """Run the notebooks for each trait, and write the reports."""
    with _plain_errors():
        opened = gptools.study.Study.open(study, {"output": str(output.absolute())} if output else {})
        failures = gptools.study.run_study(opened, traits=trait or (), stages=stages.replace(",", " ").split())
        typer.echo(f"Reports: {opened.output.resolve() / gptools.study.layout.INDEX}")
        if failures:
            raise InputError(
                "Some traits failed.\n" + "\n".join(f"  {name}: {cause}" for name, cause in failures.items())
            )


@app.command()
def check(study: StudyFile) -> None:
    """Show what was understood from each file. No model is run."""
    with _plain_errors():
        faults: list[str] = []
        for line in gptools.study.check.describe_study(gptools.study.Study.open(study), faults):
            typer.echo(line)
        if faults:
            raise InputError(f"These traits would fail: {examples(faults, most=10)}.")
        typer.echo("\nNo faults found.")


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the study will live.")],
    genotypes: Annotated[Path | None, typer.Option(help="Your genotype file.")] = None,
    phenotypes: Annotated[Path | None, typer.Option(help="Your table of traits.")] = None,
) -> None:
    """Write a commented study file and editable notebooks. With no files, set up the simulated demo."""
    with _plain_errors():
        path = gptools.study.scaffold.init_study(folder, genotypes, phenotypes)
        typer.echo(f"Wrote {path} and its notebooks. Next: `gptools check` on it, then `gptools run`.")


@app.command()
def export(study: StudyFile, folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")]) -> None:
    """Write the training set for an outside GWAS program, and the list of test samples."""
    with _plain_errors():
        opened = gptools.study.Study.open(study, {"gwas.file": None})
        for path in gptools.study.scaffold.export_training(opened, folder):
            typer.echo(f"Wrote {path}")
        typer.echo("To import the result, set `test_samples` to that list, and `gwas: {file: ..., samples: training}`.")
