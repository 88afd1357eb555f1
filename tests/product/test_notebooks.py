import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import nbformat
import pytest

from rs_jax.schema import load_config
from tests.product.conftest import TINY_DETECTOR, TINY_GROUNDER

NOTEBOOKS = Path(__file__).resolve().parents[2] / "notebooks"
TASKS = ["detection", "grounding"]
TINY = {
    "detection": [*TINY_DETECTOR, "model.sea=false", "model.hqfpn=false"],
    "grounding": TINY_GROUNDER,
}
BRIEF = [
    "data.generated={train: 8, val: 3, test: 0}",
    "train.batch_size=8",
    "train.steps=2",
    "train.log_every=1",
    "train.schedule=drops",  # with none, so the longer run can use the step already compiled
]
# Run after the last cell: Orbax and `apply` alone must give what `rs_jax.load` gives.
SAME_AS_LOADED = {
    "detection": """
best = rs_jax.load(RUN, "last").predict(images[0], min_score=0.001)
np.testing.assert_allclose(scores.max(), best.scores[0], rtol=1e-4)
""",
    "grounding": """
answers = rs_jax.load(RUN, "last").predict(images[0], phrases)
np.testing.assert_allclose(boxes.clip(0, scene.width), answers.boxes, atol=0.01)
""",
}


def read(task):
    return nbformat.read(NOTEBOOKS / f"{task}.ipynb", as_version=4)


def tagged(notebook, tag):
    [cell] = [cell for cell in notebook.cells if tag in cell.metadata.get("tags", ())]
    return cell


@pytest.mark.parametrize("task", TASKS)
def test_notebooks_are_stored_without_outputs(task):
    notebook = read(task)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.parametrize("task", TASKS)
def test_naming_a_folder_trains_on_it_in_a_run_of_its_own(task, tmp_path):
    source = tagged(read(task), "data").source
    demo, real = ({"Path": Path, "RUNS": tmp_path} for _ in range(2))
    exec(source, demo)
    exec(source.replace("DATA = None", "DATA = '/data/my harbours'"), real)
    config = load_config(real["CONFIG"], real["SETTINGS"] + real["LONGER"])
    assert (config.task, config.data.root) == (task, "/data/my harbours")
    assert real["RUN"].parent == tmp_path and real["RUN"] != demo["RUN"]


@pytest.fixture(params=TASKS)
def new_machine(request, monkeypatch):
    """Runs the first cells where rs-jax is not installed, with pip and the kernel mocked."""
    notebook, pip, shell = read(request.param), Mock(), Mock()
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))

    def install(pip_status=0, **settings):
        pip.return_value = SimpleNamespace(returncode=pip_status, stderr="no such repository")
        names = {}
        exec(tagged(notebook, "repository").source, names)
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr("importlib.util.find_spec", lambda name: None)
            patch.setattr(subprocess, "run", pip)
            exec(tagged(notebook, "install").source, names | settings)
        return str(stopped.value)

    return SimpleNamespace(install=install, pip=pip, restart=shell.kernel.do_shutdown)


def test_the_placeholder_address_installs_nothing(new_machine):
    assert "Set REPOSITORY" in new_machine.install()
    new_machine.pip.assert_not_called()


def test_installing_brings_libtpu_and_restarts(new_machine):
    assert "Run all again" in new_machine.install(REPOSITORY="file:///rs-jax@v1")
    assert new_machine.pip.call_args.args[0][-1] == "rs-jax[tpu] @ git+file:///rs-jax@v1"
    new_machine.restart.assert_called_once_with(restart=True)


def test_a_failed_installation_says_why_and_does_not_restart(new_machine):
    assert "no such repository" in new_machine.install(1, REPOSITORY="file:///rs-jax")
    new_machine.restart.assert_not_called()


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_notebooks_run_from_top_to_bottom_on_eight_devices(task, tmp_path, monkeypatch):
    from nbclient import NotebookClient

    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "8")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = read(task)
    data = tagged(notebook, "data")
    data.source += f"\nSETTINGS += {TINY[task] + BRIEF}\nLONGER = ['train.steps=3']"
    notebook.cells.append(nbformat.v4.new_code_cell(SAME_AS_LOADED[task]))

    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)

    nbformat.write(notebook, tmp_path / "executed.ipynb")  # to read when this fails
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.get("text", "") for output in outputs)
    assert "on 8 x cpu" in printed and "of 8 devices" not in printed
    assert "from step 2" in printed
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
    log = (tmp_path / "runs" / f"demo_{task}" / "metrics.jsonl").read_text().splitlines()
    assert [row["step"] for row in map(json.loads, log) if row["split"] == "train"] == [1, 2, 3]
