import json
import math
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import rs_jax
from input_pipeline.directions import restatements
from input_pipeline.polygons import boxes_to_polygons
from input_pipeline.readers import read_grounding
from input_pipeline.records import LabelledImage
from input_pipeline.rule_phrases import KINDS, facts_about
from tests.data.labelled_folders import SHIP, dota, write

WIDTH, HEIGHT = 600, 400
STEPS = {"left": -1, "right": 1, "top": -1j, "bottom": 1j, "above": -1j, "below": 1j}
STEPS |= {"west": -1, "east": 1, "north": -1j, "south": 1j}


def labelled(boxes, classes, difficult=(), skipped=()):
    flags = np.isin(np.arange(len(classes)), difficult)
    return LabelledImage(
        "a", None, boxes_to_polygons(boxes), tuple(classes), flags, skipped=tuple(skipped)
    )


def said(record):
    return {fact.wordings[0]: fact.target for fact in facts_about(record, HEIGHT, WIDTH)}


def random_scene(rng):
    count = rng.integers(1, 8)
    boxes = rng.uniform([0, 0, 20, 5, 0], [WIDTH, HEIGHT, 90, 20, 3], (count, 5))
    return boxes, rng.choice(["ship", "ship", "oil tank", "bridge"], count).tolist()


def plain_reading(phrase, boxes, classes, size=complex(WIDTH, HEIGHT)):
    """Every object that the words fit, taken literally, with no margins."""
    own, *other = re.split(r" (?=the (?:largest )?(?:ship|oil tank|bridge)$)", phrase)
    places = [complex(x, y) for x, y, *_ in boxes]
    members = [i for i, name in enumerate(classes) if name in own]
    step = sum(STEPS[word] for word in re.findall("|".join(STEPS), own))
    origin = size / 2
    if other:
        [landmark] = plain_reading(other[0], boxes, classes)
        members, origin = [i for i in members if i != landmark], places[landmark]
    if "corner" in own:
        origin += complex(step.real * size.real, step.imag * size.imag) / 2
        step = 0

    def best(measure):
        return [i for i in members if measure(i) == max(map(measure, members))]

    if step and re.search("most|est (to|the) ", own):
        return best(lambda i: (places[i] / step).real)
    if step:
        return [i for i in members if ((places[i] - origin) / step).real > 0]
    for words, measure in {
        "nearest|closest|central": lambda i: -abs(places[i] - origin),
        "furthest|farthest": lambda i: abs(places[i] - origin),
        "largest|biggest": lambda i: math.prod(boxes[i][2:4]),
        "smallest": lambda i: -math.prod(boxes[i][2:4]),
        "longest": lambda i: boxes[i][2],
        "shortest": lambda i: -boxes[i][2],
    }.items():
        if re.search(words, own):
            return best(measure)
    assert own in ("the ship", "the oil tank", "the bridge")
    return members


def test_every_wording_fits_one_object_even_when_the_labels_are_a_little_off():
    rng, kinds = np.random.default_rng(0), set()
    for _ in range(60):
        boxes, classes = random_scene(rng)
        redrawn = boxes * rng.uniform([1, 1, 0.93, 0.93, 1], [1, 1, 1.07, 1.07, 1], boxes.shape)
        redrawn[:, :2] += rng.uniform(-4, 4, (len(boxes), 2))
        for fact in facts_about(labelled(boxes, classes), HEIGHT, WIDTH):
            kinds.add(fact.kind)
            for phrase in fact.wordings:
                assert plain_reading(phrase, redrawn, classes) == [fact.target], phrase
    assert kinds == set(KINDS)


def test_restated_phrases_fit_the_flipped_or_turned_scene():
    from input_pipeline.symmetry import FLIP_X, FLIP_Y, TRANSPOSE

    rng, seen = np.random.default_rng(1), set()
    for _ in range(40):
        boxes, classes = random_scene(rng)
        for fact in facts_about(labelled(boxes, classes), HEIGHT, WIDTH):
            for phrase in set(fact.wordings) - seen:
                seen.add(phrase)
                for symmetry, restated in enumerate(restatements(phrase)):
                    if restated is None:
                        assert symmetry & TRANSPOSE and fact.kind == "relation", phrase
                        continue
                    moved, size = boxes.copy(), [WIDTH, HEIGHT]
                    if symmetry & TRANSPOSE:
                        moved[:, :2], size = boxes[:, 1::-1], size[::-1]
                    for axis, flip in enumerate((FLIP_X, FLIP_Y)):
                        if symmetry & flip:
                            moved[:, axis] = size[axis] - moved[:, axis]
                    found = plain_reading(restated, moved, classes, complex(*size))
                    assert found == [fact.target], (phrase, restated)


def test_what_is_said_of_a_plain_scene():
    boxes = [[100, 200, 80, 20, 0], [500, 205, 40, 10, 0], [380, 200, 30, 30, 0]]
    phrases = said(labelled(boxes, ["ship", "Ship", "storage-tank"]))
    assert phrases["the storage tank"] == 2
    assert phrases["the leftmost ship"] == phrases["the largest ship"] == 0
    assert phrases["the ship to the left of the storage tank"] == 0
    assert phrases["the ship nearest the storage tank"] == phrases["the shortest ship"] == 1
    assert not {"the ship", "the topmost ship", "the most central ship"} & set(phrases)


def test_doubtful_things_are_not_said():
    pair = [[100, 100, 40, 10, 0], [150, 300, 200, 10, 0]]
    assert "the leftmost ship" not in said(labelled(pair, ["ship"] * 2))  # the other's tip is
    assert set(said(labelled(pair, ["ship"] * 2, difficult=[0])).values()) == {1}
    assert "the ship" not in said(labelled(pair, ["ship"] * 2, difficult=[0]))
    assert said(labelled(pair, ["ship", "tank"], skipped=["ship"])) == {"the tank": 1}
    nested = said(labelled(pair, ["vehicle", "large-vehicle"]))
    assert nested["the large vehicle"] == 1 and "the vehicle" not in nested
    assert said(labelled([[-30, 100, 40, 10, 0]], ["ship"])) == {}


def test_the_output_keeps_the_splits_and_reads_as_grounding_data(cli, tmp_path):
    data = tmp_path / "both" / "boxes"
    for name in "abc":
        dota(data, name, "-6 10 50 10 50 30 -6 30 ship")
    dota(data, "港口 1", f"{SHIP}\n150 60 190 60 190 80 150 80 ship")
    for split, names in {"train": "港口 1\na", "test": "b", "test_inshore": "b"}.items():
        write(data / "ImageSets" / f"{split}.txt", names)
    done = cli("phrases", data, data.parent / "phrases", "--per-image", 3)
    assert done.status == 0 and "train: 4 phrases, on 2 of 2 images" in done.err
    assert "  class: " in done.err
    assert "1 images of `unlisted`" in done.err

    moved = shutil.move(data.parent, tmp_path / "moved")
    dataset = read_grounding(moved / "phrases")
    assert not dataset.problems
    images = {split: {p.image.stem for p in part} for split, part in dataset.splits.items()}
    assert images == {"train": {"港口 1", "a"}, "test": {"b"}, "test_inshore": {"b"}}
    assert [(p.text, p.box) for p in dataset.splits["test"]] == [("the ship", (0, 10, 50, 30))]


def test_python_gives_the_same_files_and_kinds_can_be_chosen(cli, scenes, tmp_path):
    cli("phrases", scenes, tmp_path / "cli", "--kind", "size", "--set", "data.classes=[ship]")
    counts = rs_jax.make_phrases(
        scenes, tmp_path / "python", kinds=["size"], overrides=["data.classes=[ship]"]
    )
    lines = (tmp_path / "python" / "train.jsonl").read_text()
    assert lines == (tmp_path / "cli" / "train.jsonl").read_text()
    rows = list(map(json.loads, lines.splitlines()))
    assert len(rows) == counts["train"] > 0
    assert all(row["kind"] == "size" and "ship" in row["phrase"] for row in rows)
    assert Image.open(tmp_path / "python" / rows[0]["image"]).size == (128, 128)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["data", "out", "--kind", "colour"], "class, position, size, relation"),
        (["data", "out", "--kind", "size"], "No phrase"),
        (["data", "out", "--per-image", "0"], "1 or more"),
        (["data", "out", "--set", "train.steps=1"], "data.*"),
        (["data/labelTxt", "out"], "data.images"),
        (["data", "data"], "already exists"),
    ],
)
def test_mistakes_are_explained_and_nothing_is_written(
    cli, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    dota(tmp_path / "data")
    done = cli("phrases", *arguments)
    assert done.status == 2 and message in done.err
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
