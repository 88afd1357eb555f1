import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import typer
from PIL import Image
from typer.testing import CliRunner

from rs_core.errors import UserError
from rs_jax.cli.inspect import inspect
from tests.data.labelled_folders import SHIP, dota, image, write


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, list(map(str, arguments)))


def report(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


def test_counts_sizes_and_problems(tmp_path):
    dota(tmp_path / "train", "a", f"{SHIP} 1\n5 5 5 5 5 5 5 5 ship\n{SHIP[:-4]}plane")
    dota(tmp_path / "val", "b", "300 0 320 0 320 9 300 9 ship")
    shutil.copy(tmp_path / "train/images/a.png", tmp_path / "val/images/b.png")
    write(tmp_path / "val/labelTxt/lost.txt", SHIP)
    found = report(tmp_path)
    assert (found["images"], found["objects"], found["classes"]) == (3, 5, {"plane": 1, "ship": 4})
    assert found["missing_images"] == found["skipped_objects"] == found["difficult_objects"] == 1
    assert found["splits"]["val"] == {"images": 2, "objects": 2}
    assert found["sizes"]["image_width"] == {"min": 200, "median": 200, "max": 200}
    causes = ["no area", "no image", "wholly outside", "also in train"]
    assert all(c in p["message"] for c, p in zip(causes, found["problems"], strict=True))
    result = run(tmp_path)
    assert result.exit_code == 0 and "a.txt, line 2: the box has no area" in result.stdout


def test_an_image_in_two_lists_counts_once(tmp_path):
    dota(tmp_path)
    for split in ("test", "test_inshore"):
        write(tmp_path / f"{split}.txt", "a")
    found = report(tmp_path)
    assert (found["images"], found["objects"], found["problems"]) == (1, 1, [])


@pytest.mark.parametrize("kept", [0, 20_000])
def test_a_damaged_image_stops_training_after_the_report(tmp_path, kept):
    dota(tmp_path)
    path = tmp_path / "images/a.png"
    path.write_bytes(path.read_bytes()[:kept])
    result = run(tmp_path, "--json")
    [problem] = json.loads(result.stdout)["problems"]
    assert (problem["file"], problem["fatal"]) == (str(path), True)
    assert isinstance(result.exception, UserError)


def test_drawing_beside_the_images_harms_nothing(tmp_path):
    dota(tmp_path)
    before = (tmp_path / "images/a.png").read_bytes()
    assert run(tmp_path, "--draw", tmp_path / "images").exit_code == 0
    brightest = np.asarray(Image.open(tmp_path / "images/a.labels.jpg")).max(axis=-1)
    assert brightest[10, 15:45].mean() > 200 > 120 > brightest[20, 15:45].mean()
    assert (tmp_path / "images/a.png").read_bytes() == before
    assert report(tmp_path)["objects"] == 1


def test_phrases(tmp_path):
    image(tmp_path / "a.png")
    rows = ({"image": name, "phrase": "ship", "box": [1, 1, 9, 9]} for name in ("a", "a", "lost"))
    write(tmp_path / "train.jsonl", "\n".join(map(json.dumps, rows)))
    found = report(tmp_path, "--draw", tmp_path / "out")
    assert (found["images"], found["objects"], found["missing_images"]) == (2, 3, 1)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.labels.jpg"]


def test_settings(tmp_path):
    dota(tmp_path)
    assert "nearest" in report(tmp_path, "--set", "data.classes=[shop]")["problems"][0]["message"]
    for setting in ("data.fromat=dota", "train.steps=1", "data.dota_version=3"):
        assert isinstance(run(tmp_path, "--set", setting).exception, UserError)


def test_it_needs_neither_jax_nor_tensorflow(tmp_path):
    dota(tmp_path)
    code = (
        "import sys; from rs_jax.cli.inspect import inspect; inspect(sys.argv[1]);"
        "sys.exit(bool({'jax', 'tensorflow'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0
