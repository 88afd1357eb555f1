"""Both models through the front door, barely trained."""

import csv
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import chex
import jax
import numpy as np
import pytest
import shapely
from PIL import Image

import rs_jax
from rs_jax.fine_tuning import started_from
from rs_jax.resuming import sole_writer
from rs_jax.runs import Manifest, open_run


@pytest.fixture(params=["detection_run", "grounding_run"])
def run(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def chip(scenes):
    return scenes / "test/images/test_00000.png"


def assert_refused(result, *causes):
    assert result.status == 2
    assert result.err.count("Error:") == 1
    assert "Traceback" not in result.err
    for cause in causes:
        assert cause in result.err


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_holds_what_it_should_and_evaluates(cli, run):
    names = {path.name for path in run.folder.iterdir()}
    assert names >= {"config.yaml", "run.json", "checkpoints", "tensorboard", "samples"}
    scores = json.loads(cli("evaluate", run.folder, "--json").out)
    logged = json.loads((run.folder / "metrics.jsonl").read_text().splitlines()[-1])
    name = "mAP" if "mAP" in scores else "mean_iou"
    assert scores[name] == pytest.approx(logged[name], abs=1e-3)


def test_a_finished_run_is_left_as_it_is(cli, run):
    before = files_of(run.folder)
    result = cli("train", "--workdir", run.folder, *run.arguments, "train.steps=1")
    assert "already at step 2" in result.err
    assert files_of(run.folder) == before


def test_a_moved_run_is_extended(cli, detection_run, tmp_path):
    moved = shutil.copytree(detection_run.folder, tmp_path / "moved")
    assert cli("train", "--workdir", moved, *detection_run.arguments, "train.steps=3").status == 0
    lines = map(json.loads, (moved / "metrics.jsonl").read_text().splitlines())
    assert [line["step"] for line in lines if line["split"] == "train"] == [1, 2, 3]


def test_no_run_is_overwritten(cli, detection_run, grounding_run, scenes, tmp_path):
    before = files_of(detection_run.folder)
    train = ["train", "--workdir", detection_run.folder]
    same = [*train, *detection_run.arguments]
    assert_refused(cli(*same, "train.rate=0.5"), "train.rate was 0.003 and is now 0.5")
    assert_refused(cli(*train, *grounding_run.arguments), "holds a detection run")
    other = shutil.copytree(scenes, tmp_path / "other")
    (other / "train/labelTxt/train_00000.txt").write_text("")
    assert_refused(cli(*same, f"data.root={other}"), "other images or labels")
    with sole_writer(detection_run.folder):
        assert_refused(cli(*same), "Another process")
    assert_refused(cli("train", "--workdir", other, *detection_run.arguments), "is not a run")
    assert files_of(detection_run.folder) == before


def test_mistakes_in_training_end_in_one_message(cli, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    train = ["train", "--workdir", tmp_path / "run", "--config", "demo_detection", "--set"]
    assert_refused(cli("train", "--config", "nowhere.yaml"), "nowhere.yaml", "demo_detection")
    assert_refused(cli(*train, f"data.root={tmp_path / 'nowhere'}"), "nowhere")
    assert_refused(cli(*train, "model.width=3"), "Unknown setting model.width")

    labels = data / "train/labelTxt/train_00003.txt"
    labels.write_text("1 1 9 1 9 5 1 5 ship 0\n1 2 3 4 5 6 7 ship\n")
    assert_refused(cli(*train, f"data.root={data}"), "train_00003.txt, line 2")
    labels.write_text("1 1 9 1 9 5 1 5 ship 0\n3 3 3 3 3 3 3 3 ship 0\n")
    (data / "train/images/train_00005.png").write_text("not a picture")
    assert_refused(cli(*train, f"data.root={data}"), "train_00005.png", "line 2", "no area")


def test_mistakes_in_prediction_end_in_one_message(
    cli, detection_run, grounding_run, chip, tmp_path
):
    detect, ground = (["predict", run.folder, chip] for run in (detection_run, grounding_run))
    assert_refused(cli("predict", tmp_path, chip), "is not a run")
    assert_refused(cli(*detect, tmp_path / "nowhere.png"), "nowhere.png")
    assert_refused(cli(*detect, "--class", "plane"), "plane", "ship, tank")
    assert_refused(cli(*detect, "--out", tmp_path / "a.geojson"), "no georeferencing")
    (tmp_path / "ask.csv").write_text("image,phrase")
    same = "--phrases", tmp_path / "ask.csv", "--out", tmp_path / "ask.csv"
    assert_refused(cli(*ground, *same), "would replace an input")
    assert_refused(cli(*ground), "--text")
    assert_refused(cli(*ground, "--text", " "), "empty")


def test_a_newer_run_format_is_refused(cli, detection_run, tmp_path):
    newer = shutil.copytree(detection_run.folder, tmp_path / "newer")
    (newer / "run.json").write_text('{"format_version": 2, "unheard_of": 1}')
    assert_refused(cli("evaluate", newer), "format 2", "Upgrade")


def test_a_folder_goes_on_past_a_bad_file(cli, detection_run, chip, tmp_path):
    images = shutil.copytree(chip.parent, tmp_path / "images")
    (images / "bad.png").write_text("not a picture")
    outs = ["--out", tmp_path / "found.json", "--out", tmp_path / "found.png"]
    result = cli("predict", detection_run.folder, images, "--min-score", 0.001, *outs)
    assert_refused(result, "bad.png", "2 were done")
    assert len(list(tmp_path.glob("found_*.png"))) == 2

    written = json.loads((tmp_path / "found.json").read_text())["images"][0]["detections"]
    found = rs_jax.load(detection_run.folder).predict(np.array(Image.open(chip)), min_score=0.001)
    assert len(found) > 0
    np.testing.assert_allclose([row["box"] for row in written], found.boxes, atol=1e-2)


def test_a_table_of_phrases_gives_a_table_of_boxes(cli, grounding_run, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (500, 1000), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "wide.png")
    phrases = ["the tank", "words never seen, at all"]
    (tmp_path / "ask.csv").write_text(
        "image;phrase\n" + "".join(f"wide.png;{p}\n" for p in phrases)
    )
    result = cli(
        "predict",
        grounding_run.folder,
        "--phrases",
        tmp_path / "ask.csv",
        "--out",
        tmp_path / "out.csv",
    )
    assert "shrunk 15.6 times" in result.err

    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    model = rs_jax.load(grounding_run.folder)
    meant = model.predict(pixels, text=phrases)
    assert [row["phrase"] for row in rows] == phrases
    np.testing.assert_allclose([float(row["x2"]) for row in rows], meant.boxes[:, 2], atol=1e-2)
    assert ((meant.boxes >= 0) & (meant.boxes <= [1000, 500, 1000, 500])).all()

    area = rs_jax.Area(shapely.box(600, 100, 700, 300), crs=None)
    inside, cropped = (
        model.predict(pixels, phrases, area=area),
        model.predict(pixels[100:300, 600:700], phrases),
    )
    np.testing.assert_allclose(
        inside.boxes, cropped.boxes + np.array([600, 100, 600, 100]), atol=1e-3
    )


def test_other_classes_reset_only_the_class_layers(detection_run, caplog):
    caplog.set_level("INFO", "rs_jax")
    old = rs_jax.load(detection_run.folder)
    run = replace(old.run, manifest=Manifest(class_names=("tank", "plane")))
    fresh = jax.tree.map(np.zeros_like, old.variables)
    heads = started_from(detection_run.folder, run, fresh)["params"]["heads"]
    assert "start afresh: heads/fam_cls/out, heads/odm_cls/out." in caplog.text
    assert not heads["odm_cls"]["out"]["kernel"].any()
    chex.assert_trees_all_equal(heads["odm_reg"], old.variables["params"]["heads"]["odm_reg"])


def test_another_form_of_angles_resets_the_layer_that_predicts_them(detection_run, caplog):
    caplog.set_level("INFO", "rs_jax")
    old, run = (
        rs_jax.load(detection_run.folder),
        open_run(detection_run.folder, ["model.smooth_angles=true"]),
    )
    started_from(detection_run.folder, run, old.variables)
    assert "start afresh: heads/fam_reg/out." in caplog.text


def test_prediction_imports_neither_tensorflow_nor_transformers(grounding_run, chip):
    script = (
        "import sys, rs_jax; rs_jax.load(sys.argv[1]).predict(sys.argv[2], text='a ship')\n"
        "print({'tensorflow', 'transformers', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, grounding_run.folder, chip]
    assert subprocess.check_output(command, text=True).strip() == "set()"
