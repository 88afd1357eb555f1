"""Exported files, called in a process that knows nothing of this project."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from tokenizers import Tokenizer

import rs_jax
from rs_jax.cli import PACKAGES

CALLER = f"""
import sys
sys.modules.update(dict.fromkeys({(*PACKAGES, "flax")}))  # importing one now raises
from pathlib import Path
import jax, numpy as np

jax.config.update("jax_disable_most_optimizations", True)
model = jax.export.deserialize(bytearray(Path("model.stablehlo").read_bytes()))
assert model.platforms == ("cpu", "cuda", "tpu")
np.savez("outputs.npz", **model.call(*np.load("inputs.npz").values()))
"""


def called_elsewhere(folder, *inputs):
    np.savez(folder / "inputs.npz", *inputs)
    subprocess.run([sys.executable, "-I", "-c", CALLER], cwd=folder, check=True)
    return dict(np.load(folder / "outputs.npz"))


@pytest.fixture(scope="module")
def image(scenes):
    return np.asarray(Image.open(min(scenes.rglob("*.png"))).convert("RGB"))


@pytest.mark.slow
def test_a_detector_gives_the_same_boxes(cli, detection_run, image, tmp_path):
    options = ["--min-score", 0.005, "--nms-iou", 0.3, "--batch-size", 2]
    assert cli("export", detection_run.folder, tmp_path / "model.stablehlo", *options).status == 0
    chips = [image[:128, :128], image[20:120, :110]]
    canvases = np.zeros((2, 128, 128, 3), np.uint8)
    canvases[0], canvases[1, :100, :110] = chips
    found = called_elsewhere(tmp_path, canvases, np.array([c.shape[:2] for c in chips], np.int32))

    model = rs_jax.load(detection_run.folder)
    for i, chip in enumerate(chips):
        expected, valid = model.predict(chip, min_score=0.005, nms_iou=0.3), found["valid"][i]
        assert 0 < valid.sum() < len(valid)
        np.testing.assert_allclose(found["boxes"][i][valid], expected.boxes, atol=1e-2)
        np.testing.assert_allclose(found["scores"][i][valid], expected.scores, atol=1e-6)
        np.testing.assert_array_equal(found["labels"][i][valid], expected.labels)


@pytest.mark.slow
def test_a_grounder_gives_the_same_boxes(grounding_run, image, tmp_path):
    rs_jax.export(grounding_run.folder, tmp_path / "model.stablehlo", phrases=2)
    phrases, chip = ["the largest ship", "the tank at the top left"], image[:48, :64]
    tokenizer = Tokenizer.from_file(str(grounding_run.folder / "text/tokenizer.json"))
    tokenizer.enable_padding(length=40)
    tokens = np.array([[row.ids for row in tokenizer.encode_batch(phrases)]], np.int32)
    canvas = np.pad(chip, ((8, 8), (0, 0), (0, 0)))
    found = called_elsewhere(tmp_path, canvas[None], np.float32([[0, 8, 64, 56]]), tokens)

    expected = rs_jax.load(grounding_run.folder).predict(chip, phrases)
    np.testing.assert_allclose(found["boxes"][0] - [0, 8, 0, 8], expected.boxes, atol=1e-3)
    np.testing.assert_allclose(found["scores"][0], expected.scores, atol=1e-5)


def test_mistakes_are_explained_and_write_nothing(cli, detection_run, grounding_run, tmp_path):
    file = tmp_path / "model.stablehlo"
    for arguments, message in [
        ((detection_run.folder, tmp_path), "is a folder"),
        ((detection_run.folder, file, "--tokens", 16), "but not tokens"),
        ((detection_run.folder, file, "--min-score", 30), "between 0 and 1"),
        ((grounding_run.folder, file, "--tokens", 600), "from 3 to 512"),
    ]:
        done = cli("export", *arguments)
        assert (done.status, message in done.err) == (2, True), done.err
    assert not any(tmp_path.iterdir())
