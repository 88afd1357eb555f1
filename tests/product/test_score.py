import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import shapely
import typer
from PIL import Image
from typer.testing import CliRunner

from input_pipeline.polygons import boxes_to_polygons, untangled
from input_pipeline.records import LabelledImage
from rs_core.errors import UserError
from rs_jax import outputs
from rs_jax.cli.score import score
from rs_jax.results import Detections, Source
from rs_jax.scoring import ScoreOptions, score_results, task1
from rs_jax.scoring.overlaps import shared_areas
from tests.detection.plain_scoring import plain_ap

SHIP = "10 10 50 10 50 30 10 30"


def found(boxes, scores=None, labels=None, classes=("ship",), name="a"):
    scores = np.ones(len(boxes)) if scores is None else scores
    labels = np.zeros(len(boxes)) if labels is None else labels
    return Detections(Source(name, np.zeros((1, 1)), 1, 1), boxes, scores, labels, classes)


def labelled(shapes, classes=None, difficult=None):
    shapes = np.array(shapes, float)
    polygons = shapes if shapes.ndim == 3 else boxes_to_polygons(shapes)
    flags = np.zeros(len(shapes), bool) if difficult is None else np.array(difficult)
    return LabelledImage("a", None, polygons, tuple(classes or ["ship"] * len(shapes)), flags)


def figures(results, truths, **options):
    return score_results(results, truths, ScoreOptions(**options)).as_json()


def row_of_boxes(count):
    return [(50 * i, 20, 30, 10, 0.3) for i in range(count)]


def run(*arguments):
    app = typer.Typer()
    app.command()(score)
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder / "found", folder / "labels"


@pytest.mark.parametrize("on_a_grid", [False, True])
def test_shared_areas_equal_shapelys(on_a_grid):
    """Random corners give concave shapes; on a small grid they also share edges and corners."""
    corners = np.random.default_rng(0).uniform(0, 5, (8000, 4, 2))
    corners = untangled((corners.round() if on_a_grid else corners) + 19_000).reshape(2, -1, 4, 2)
    corners = corners[:, shapely.is_valid(shapely.polygons(corners)).all(axis=0)]
    expected = shapely.area(shapely.intersection(*shapely.polygons(corners)))
    np.testing.assert_allclose(shared_areas(*corners), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("angle", [0, 1e-9, np.pi / 2, 1.90072298])
def test_boxes_with_common_edges_share_the_smaller_area(angle):
    sides = [(28.5, 7, angle), (25.6, 7, angle), (7, 28.5, angle + np.pi / 2)]
    boxes = boxes_to_polygons([(27.04, 684.8, *side) for side in sides])
    assert shared_areas(boxes[[0, 0, 0]], boxes) == pytest.approx([199.5, 179.2, 199.5], abs=1e-8)


def test_a_trapezoid_is_scored_as_drawn():
    trapezoid = labelled([[(0, 0), (40, 0), (30, 10), (10, 10)]])
    report = figures([found([(20, 5, 40, 10, 0)])], [trapezoid], more_ious=True)
    # Its IoU of 0.75 is above the five thresholds from 0.5 to 0.7.
    assert (report["mAP"], report["mAP@0.75"], report["mAP@0.5:0.95"]) == (1, 0, 0.5)


def test_900_perfect_detections_in_one_scene():
    assert figures([found(row_of_boxes(900))], [labelled(row_of_boxes(900))])["mAP"] == 1


@pytest.mark.parametrize(("sides", "ap"), [((40, 14), 0), ((30, 20), 0), ((31, 20), 1)])
def test_a_hit_needs_an_iou_above_one_half(sides, ap):
    assert figures([found([(90, 90, *sides, 0)])], [labelled([(90, 90, 60, 20, 0)])])["mAP"] == ap


@pytest.mark.parametrize(("rules", "ap"), [("v1.0", 1), ("v1.5", 7 / 11), ("v2.0", 7 / 11)])
def test_a_missed_difficult_object(rules, ap):
    truth = labelled(row_of_boxes(3), difficult=[False, False, True])
    report = figures([found(row_of_boxes(2))], [truth], rules=rules)
    assert report["mAP"] == pytest.approx(ap)
    assert f"{rules}, 11-point" in report["rule"]


def test_the_mean_is_over_classes_with_a_counted_object():
    truth = labelled(row_of_boxes(3), ["Storage Tank", "ship", "plane"], [False, False, True])
    result = found(row_of_boxes(2), labels=[0, 1], classes=["storage-tank", "bridge"])
    report = figures([result], [truth])
    assert (report["AP"], report["mAP"]) == ({"Storage Tank": 1, "ship": 0}, 0.5)
    assert report["left_out"] == ["plane", "bridge"]


def test_nothing_found_scores_zero_and_nothing_labelled_is_explained():
    report = figures([found([]), found([(np.nan, 0, 1, 1, 0)])], [labelled(row_of_boxes(2))] * 2)
    assert (report["mAP"], report["best_f1"]) == (0, None)
    with pytest.raises(UserError, match="no object to score"):
        figures([found(row_of_boxes(1))], [labelled([])])


@pytest.mark.parametrize("seed", range(4))
def test_random_scenes_equal_a_plain_loop_over_shapely(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 20, 10, 0], [90, 90, 50, 20, 3], (3, 12, 5))
    polygons = boxes_to_polygons(boxes).reshape(3, 12, 4, 2) + rng.normal(0, 1, (3, 12, 4, 2))
    names, difficult = np.array(["a", "b"] * 6), rng.random((3, 12)) < 0.25
    truths = [labelled(p, names.tolist(), d) for p, d in zip(polygons, difficult, strict=True)]
    guesses = np.tile(boxes, (1, 3, 1)) + rng.normal(0, [2, 2, 3, 2, 0.1], (3, 36, 5))
    results = [found(g, rng.random(36).round(1), rng.random(36) < 0.5, "ab") for g in guesses]
    report = figures(results, truths, more_ious=True)

    for name in "ab":
        objects, detections = shapely.polygons(polygons[:, names == name]), []
        for image, result in enumerate(results):
            for polygon, value, label in zip(
                result.polygons, result.scores, result.names, strict=True
            ):
                iou, shape = np.zeros(objects.shape), shapely.Polygon(polygon)
                iou[image] = [(shape & o).area / (shape | o).area for o in objects[image]]
                detections += [(value, iou.ravel())] * (label == name)
        flags = difficult[:, names == name].ravel()
        assert report["AP"][name] == pytest.approx(plain_ap(detections, flags))
        assert report["AP@0.75"][name] == pytest.approx(plain_ap(detections, flags, 0.75))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("11-point", [0.676437, 0.876430, 0.429752, 0.875687]),
        ("area", [0.685845, 0.907045, 0.436246, 0.936271]),
    ],
)
def test_real_detections_score_as_the_official_script_says(shared, kind, expected):
    example = shared / "data/dota_eval_example"
    report = run(example / "result_classname", example / "row_DOTA_labels", "--json", "--ap", kind)
    assert list(report["AP"]) == ["harbor", "large-vehicle", "ship", "small-vehicle"]
    assert list(report["AP"].values()) == pytest.approx(expected, abs=1e-6)


def test_a_real_submission_is_read_whole(shared):
    submission = task1.read_task1(shared / "data/dota_val_task1_results/104.zip")
    assert (len(submission.scores), len(submission.class_names)) == (71_560, 15)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeffport 1 0.9 {SHIP}\r\n\r\n",
        f"  port 1\t0.9\t{SHIP.replace(' ', chr(9))}  ",
        f"port 1, 9e-1, {SHIP.replace(' ', ', ')}\n",
        f"port 1;0.9;{SHIP.replace(' ', ';')}\n",
        f"# from another tool\nport 1.png 0.9 {SHIP}\n",
        "port 1 0.9 10 10 50 30 50 10 10 30\n",
        f"port 1,0.9,{SHIP.replace(' ', ',')},\n,,,,,,,,,\n",
        "\n" * 450 + f"port 1 0.9 {SHIP}",
    ],
)
def test_rows_as_people_save_them(tmp_path, text):
    files = {"found/task1_Ship.TXT": text, "labels/port 1.txt": f"{SHIP} ship"}
    litter = {"found/._Task1_ship.txt": "\0", "found/Task1_plane.txt": ""}
    report = run(*write(tmp_path, files | litter), "--json")
    assert (report["AP"], report["detections"], report["left_out"]) == ({"ship": 1}, 1, ["plane"])


@pytest.mark.parametrize("row", [f"a {SHIP}", f"a nan {SHIP}", f"a 0.9 {SHIP} ship", "a"])
def test_a_bad_row_is_named_by_file_and_line(tmp_path, row):
    files = {"found/Task1_ship.txt": f"a 1 {SHIP}\n\n{row}\n", "labels/a.txt": f"{SHIP} ship"}
    with pytest.raises(UserError, match=r"Task1_ship\.txt, line 3"):
        run(*write(tmp_path, files))


def test_accents_match_as_macos_spells_them(tmp_path):
    files = {
        "found/Task1_ba\u0302teau.txt": f"cafe\u0301 1 {SHIP}\nb 1 {SHIP}",
        "labels/caf\xe9.txt": f"{SHIP} b\xe2teau",
        "labels/b.txt": f"{SHIP} ba\u0302teau",
    }
    assert run(*write(tmp_path, files), "--json")["AP"] == {"b\xe2teau": 1}


def test_our_own_submission_scores_with_any_class_names(tmp_path):
    names = ["storage tank", "../x", "=1+1", "helicopter"]
    _, labels = write(tmp_path, {"labels/港口 1.txt": "".join(f"{SHIP} {n} 0\n" for n in names)})
    result = found([(30, 20, 40, 20, 0)] * 3, labels=[0, 1, 2], classes=names, name="港口 1")
    outputs.save([result], tmp_path / "a.zip")
    assert run(tmp_path / "a.zip", labels, "--json")["AP"] == dict(
        zip(names, [1, 1, 1, 0], strict=True)
    )


def test_the_split_is_the_one_that_holds_the_scenes(tmp_path):
    labels = {f"labels/{name}.txt": f"{SHIP} ship" for name in ("train/a", "val/b", "val/c")}
    paths = write(tmp_path, labels | {"found/Task1_ship.txt": f"b 1 {SHIP}"})
    assert run(*paths, "--json")["mAP"] == pytest.approx(6 / 11)
    assert run(*paths, "--json", "--split", "all")["images"] == 3
    with pytest.raises(UserError, match="no split 'dev'"):
        run(*paths, "--split", "dev")
    write(tmp_path, {"found/Task1_ship.txt": f"a 1 {SHIP}\nb 1 {SHIP}"})
    with pytest.raises(UserError, match="--split"):
        run(*paths)


def test_scenes_with_no_labels_are_not_dropped_silently(tmp_path):
    rows = f"a 0.5 {SHIP}\nz 0.9 {SHIP}"
    paths = write(tmp_path, {"found/Task1_ship.txt": rows, "labels/a.txt": f"{SHIP} ship"})
    with pytest.raises(UserError, match="1 of 2 detected scenes, such as 'z'"):
        run(*paths)
    assert run(*paths, "--json", "--skip-unlabelled")["mAP"] == 1


def test_settings_reach_the_label_reader(tmp_path):
    files = {"found/Task1_ship.txt": f"a 1 {SHIP}", "labels/a.txt": f"{SHIP} ship\n{SHIP} plane"}
    paths = write(tmp_path, files)
    assert run(*paths, "--json", "--set", "data.classes=[ship]")["AP"] == {"ship": 1}
    with pytest.raises(UserError, match="clases"):
        run(*paths, "--set", "data.clases=[ship]")


def test_wrong_submissions_are_explained(tmp_path, monkeypatch):
    write(tmp_path, {"broken.zip": "PK", "two/x/Task1_a.txt": "", "two/y/Task1_a.txt": ""})
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("nested/Task1_ship.txt", " " * 2000)
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    monkeypatch.setattr(task1, "MAX_BYTES", 1000)
    causes = {"absent": "nothing at", "broken.zip": "Cannot read", "two": "both hold"}
    for name, cause in (causes | {"big.zip": "limit", "empty.zip": "no Task1_"}).items():
        with pytest.raises(UserError, match=cause):
            task1.read_task1(tmp_path / name)


def test_the_table_and_the_plot_take_class_names_as_text(tmp_path):
    name = r"[/red]$\x$"
    files = {"found/Task1_ship.txt": f"a 0.8 {SHIP}", "labels/a.txt": f"{SHIP} ship\n{SHIP} {name}"}
    table = run(*write(tmp_path, files), "--plot", tmp_path / "pr.png")
    assert all(text in table for text in (name, "0.5000", "DOTA v1.0", "score of 0.800"))
    with Image.open(tmp_path / "pr.png") as plot:
        assert np.asarray(plot).std() > 0


def test_scoring_imports_nothing_heavy():
    code = "import sys, input_pipeline.readers, rs_jax.cli, rs_jax.scoring.pairing"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "tensorflow", "matplotlib", "rasterio", "PIL", "yaml"} & set(modules)
