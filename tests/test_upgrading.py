"""What an earlier release left with its users. releases/make_project.sh made the project."""

import json
import shutil
import tarfile

import pandas as pd
import pytest
from studies import ROOT, command, table

from gptools.study import Study
from gptools.study.config.notebooks import Notebook, upgrade_copy, write_copy
from gptools.study.config.stages import STAGES
from gptools.study.output import results


@pytest.fixture
def project(tmp_path):
    with tarfile.open(ROOT / "tests/releases/0120be5.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "season"


def change(path, edit):
    notebook = json.loads(path.read_bytes())
    edit(notebook["cells"])
    path.write_text(json.dumps(notebook))
    return path.read_bytes()


def run_and_save(cells):
    """As JupyterLab leaves it, with the blank cell that Shift-Enter adds at the end."""
    cells[2] |= {"execution_count": 2, "outputs": [{"output_type": "stream", "name": "stdout", "text": ["seen"]}]}
    cells[2]["metadata"]["scrolled"] = True
    cells.append({"cell_type": "code", "id": "new", "metadata": {}, "source": [], "outputs": [], "execution_count": 9})


def test_its_models_predict_the_same(project):
    models = [path.parent for path in (project / "outputs/study/Yield").rglob("manifest.json")]
    assert len(models) >= 4
    for model in models:
        output = project / f"scored/{model.name}.tsv"
        before = table(output)
        result = command("predict", model, project / "lines.vcf.gz", "-o", output)
        assert result.exit_code == 0, result.output
        columns = ["sample", "prediction"]
        pd.testing.assert_frame_equal(table(output)[columns], before[columns], rtol=1e-6)


def test_its_project_reruns_and_nothing_of_the_users_is_lost(project):
    out, notebooks = project / "outputs/study", project / "notebooks"
    (out / "Yield/notes.txt").write_text("mine")
    (out / "Yield/panel.tsv").write_text("my edits")
    with_outputs = change(notebooks / "01_preprocess.ipynb", run_and_save)
    with_trait = change(notebooks / "02_gwas.ipynb", lambda cells: cells[1]["source"].append('\ntrait = "Yield"'))
    edited = change(notebooks / "05_regions.ipynb", lambda cells: cells[-1]["source"].append("\nprint(1)"))
    explored = {path: path.read_bytes() for path in (out / "explore").rglob("*") if path.is_file()}

    result = command("run", project / "study.yaml", "--stages", "regions,predict")
    assert (result.exit_code, result.output.count("done in"), result.output.count("FAILED")) == (1, 4, 1), result.output
    assert "Copy your edits into 05_regions.new.ipynb" in result.output
    assert len(table(out / "Yield/predictions.tsv")) == 10
    assert [path.name for path in out.rglob("*.edited-*")] == ["panel.edited-1.tsv"]
    assert [(out / "Yield" / name).read_text() for name in ("notes.txt", "panel.edited-1.tsv")] == ["mine", "my edits"]
    assert all(path.read_bytes() == content for path, content in explored.items())
    assert not results.has_users_files(out / "explore/Yield/gwas")

    kept = {"01_preprocess.old-1.ipynb": with_outputs, "02_gwas.ipynb": with_trait, "05_regions.ipynb": edited}
    assert {name: (notebooks / name).read_bytes() for name in kept} == kept
    for spec in STAGES.values():
        path = notebooks / spec.notebook
        path = path.with_suffix(".new.ipynb") if path.name in kept else path
        assert Notebook.read(path).text == Notebook.read(spec.built_in).text
        assert "params/demo.yaml" not in path.read_text(encoding="utf-8")

    checked = command("check", project / "study.yaml")
    assert (checked.exit_code, "05_regions.ipynb imports" in checked.output) == (1, True), checked.output
    (notebooks / "05_regions.new.ipynb").replace(notebooks / "05_regions.ipynb")
    assert "No faults found" in command("check", project / "study.yaml").output


def test_copies_of_this_release_will_give_way_to_the_next(tmp_path):
    spec, copy = STAGES["gwas"], tmp_path / "notebooks/02_gwas.ipynb"
    (tmp_path / "study.yaml").write_text("genotypes: g.vcf\nphenotypes: p.csv")
    parameters = Study.open(tmp_path / "study.yaml").parameters
    following = shutil.copyfile(spec.built_in, tmp_path / "following.ipynb")
    change(following, lambda cells: cells[-1]["source"].append("\nprint('new')"))

    write_copy(spec.built_in, copy)
    assert upgrade_copy(spec.built_in, copy) is None
    assert "replaced" in upgrade_copy(following, copy)
    assert "print('new')" in copy.read_text(encoding="utf-8")
    assert spec.notebook_path(parameters) == spec.built_in

    edited = change(copy, lambda cells: cells[1]["source"].append("\nimport random; random.seed(2)"))
    assert spec.notebook_path(parameters) == copy
    assert upgrade_copy(following, copy) is None
    assert "has your edits" in upgrade_copy(spec.built_in, copy)
    assert copy.read_bytes() == edited
