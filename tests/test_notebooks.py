import nbformat
import pytest
from nbclient import NotebookClient

from tests.commands import ROOT

each_notebook = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
# What a reader would do by hand, run after a notebook's own cells.
INTERACTIONS = {
    "2_exploring_a_model": "old = view.value; sliders[3].value = 0.5; assert view.value != old",
}


@each_notebook
def test_it_is_stored_without_output(path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata


@pytest.mark.notebooks
@each_notebook
def test_it_runs_from_any_folder_and_draws(path, tmp_path, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.delenv("HF_HUB_OFFLINE")  # the third fetches a backbone
    notebook = nbformat.read(path, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(INTERACTIONS.get(path.stem, "")))
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    nbformat.write(notebook, scratch / path.name)  # to look at, with --basetemp=FOLDER

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
    assert not [output.text for output in outputs if output.get("name") == "stderr"]
    assert not list(tmp_path.iterdir())
