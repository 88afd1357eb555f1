import json
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from PIL import Image

from input_pipeline.batches import evaluation_batches, example_order, training_batches
from input_pipeline.config import GeneratedScenes, PhraseData, TileData
from input_pipeline.generated import generate_scene, write_scenes
from input_pipeline.phrase_store import PhraseImages
from input_pipeline.polygons import boxes_to_polygons
from input_pipeline.readers import read_detection
from input_pipeline.records import Dataset, LabelledImage, Phrase
from input_pipeline.sources import training_and_validation
from input_pipeline.tile_store import DetectionTiles
from input_pipeline.tiling import cut_tiles, letterbox
from rs_core.errors import UserError
from rs_core.layers.resnet import normalise
from rs_core.ops import points_in_rboxes

TILING = TileData(tile_size=64, overlap=16)


def labelled(path, boxes, pixels=None):
    if pixels is None:
        pixels = np.random.default_rng(0).integers(1, 255, (50, 150, 3), np.uint8)
    Image.fromarray(pixels).save(path)
    polygons = boxes_to_polygons(np.array(boxes, float).reshape(-1, 5))
    return LabelledImage(
        path.stem, path, polygons, ("ship",) * len(boxes), np.zeros(len(boxes), bool)
    )


def examples(store):
    return [
        {k: v[0] for k, v in batch.items()} for batch in evaluation_batches(store.prepared(), 1)
    ]


def test_a_store_that_another_host_built_meanwhile_is_whole(tmp_path):
    images = [labelled(tmp_path / "a.png", [[20, 20, 10, 5, 0], [30, 30, 10, 5, 0]])]
    first, second = (DetectionTiles(images, ["ship"], TILING, 0.7) for _ in range(2))
    first.prepared()
    assert (second.prepared().count, second.slots) == (3, 2)


def test_tiles_lie_where_dotas_tools_put_them():
    assert [t.window[0] for t in cut_tiles(500, 2000, 1024, 200)] == [0, 824, 976]
    assert cut_tiles(200, 300, 1024, 200) == [((0, 0, 300, 200), (200, 300))]


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_any_scene_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    (height, width), scale = rng.integers(1, 400, 2), rng.uniform(0.3, 3)
    covered = np.zeros((height, width), bool)
    for tile in cut_tiles(height, width, 64, rng.integers(0, 40), scale):
        x1, y1, x2, y2 = tile.bounds
        assert x2 <= width and y2 <= height and max(tile.size) <= 64
        covered[y1:y2, x1:x2] = True
    assert covered.all()


def test_a_letterboxed_box_comes_back_in_the_images_pixels():
    fit = letterbox(500, 1000, 512)
    np.testing.assert_allclose(fit.to_scene(fit.extent), [0, 0, 1000, 500])
    np.testing.assert_allclose(fit.from_scene(np.array([0, 0, 500, 250])), [0, 128, 256, 256])


def test_tiles_hold_their_pixels_and_every_object_that_they_touch(tmp_path):
    image = labelled(tmp_path / "a.png", [[20, 20, 16, 8, 0], [66, 30, 20, 8, 0]])
    pixels = np.array(Image.open(image.image))
    tiles = examples(DetectionTiles([image], ["ship"], TILING, 0.7))
    at = {
        x: t for t in tiles for x in (0, 48, 86) if (t["image"][:50] == pixels[:, x : x + 64]).all()
    }
    assert [at[x]["valid"].sum() for x in (0, 48, 86)] == [2, 1, 0]
    assert at[0]["difficult"].tolist() == [False, True]
    np.testing.assert_allclose(at[48]["boxes"][0], [18, 30, 20, 8, 0], atol=1e-4)
    assert at[0]["size"].tolist() == [50, 64]


def test_a_crowded_tile_loses_no_object(tmp_path):
    boxes = [[8 + i % 48, 4 + i // 75, 12, 6, 0] for i in range(3000)]
    images = [labelled(tmp_path / "a.png", boxes), labelled(tmp_path / "b.png", [])]
    tiles = examples(DetectionTiles(images, ["ship"], TILING, 0.7))
    assert max(tile["valid"].sum() for tile in tiles) == 3000


def test_a_changed_label_or_image_is_not_served_from_the_cache(tmp_path):
    for x, level in ((20, 1), (25, 1), (25, 2)):
        image = labelled(
            tmp_path / "a.png", [[x, 20, 16, 8, 0]], np.full((64, 64), level, np.uint8)
        )
        (tile,) = examples(DetectionTiles([image], ["ship"], TILING, 0.7))
        assert (tile["boxes"][0, 0], tile["image"][0, 0, 0]) == (x, level)


def test_an_unreadable_image_is_named_and_leaves_no_store(tmp_path):
    image = labelled(tmp_path / "broken.png", [[20, 20, 16, 8, 0]])
    image.image.write_bytes(image.image.read_bytes()[:300])
    for _ in range(2):
        with pytest.raises(UserError, match=r"^[^\n]*broken\.png[^\n]*$"):
            DetectionTiles([image], ["ship"], TILING, 0.7).prepared()


def test_a_copy_of_a_training_image_is_not_validated_on(tmp_path):
    first, copy = (labelled(tmp_path / f"{name}.png", []) for name in "ab")
    other = labelled(tmp_path / "c.png", [], np.ones((9, 9), np.uint8))
    dataset = Dataset(tmp_path, "dota", {"train": [first], "val": [first, copy, other]}, [])
    assert training_and_validation(dataset, TILING) == ([first], [other])


def test_every_epoch_is_a_new_order_that_can_be_taken_up_anywhere():
    order = list(islice(example_order(7, seed=3), 21))
    assert sorted(order[:7]) == sorted(order[7:14]) == list(range(7))
    assert order[:7] != order[7:14]
    assert list(islice(example_order(7, 3, position=9), 12)) == order[9:]


def test_missing_pixels_look_like_padding(tmp_path):
    pixels = np.full((64, 64, 4), 255, np.uint8)
    pixels[:, 40:, 3] = 0
    image = labelled(tmp_path / "a.png", [], pixels)
    (tile,) = examples(DetectionTiles([image], ["ship"], TILING, 0.7))
    assert (tile["image"][:, :40] == 255).all()
    np.testing.assert_allclose(normalise(tile["image"][:, 40:]), 0, atol=0.01)


def test_weighted_epochs_give_each_example_its_share():
    weights = np.array([1, 8, 0.5, 2.5])
    order = list(islice(example_order(4, 0, weights=weights), 4000))
    np.testing.assert_allclose(np.bincount(order) / 4000, weights / 12, atol=0.01)
    assert list(islice(example_order(4, 0, 9, weights), 12)) == order[9:21]


def test_busy_tiles_and_rare_classes_weigh_more(tmp_path):
    sea, box = np.full((64, 64, 3), 20, np.uint8), [[20, 20, 10, 5, 0]]
    coast = np.where(np.arange(64)[:, None] < 32, sea, 220).astype(np.uint8)
    images = [labelled(tmp_path / f"{i}.png", box, sea) for i in range(6)]
    images[2] = labelled(tmp_path / "coast.png", box, coast)
    images[4] = replace(images[4], classes=("rig",))
    tiling = replace(TILING, favour_busy_tiles=True)
    store = DetectionTiles(images, ["ship", "rig"], tiling, 0.7)
    kinds = [(tile["image"].max(), tile["labels"][0]) for tile in examples(store)]
    expected = {(20, 0): 4, (220, 0): 104, (20, 1): 4 * 3**0.25}
    np.testing.assert_allclose(store.weights, [expected[kind] for kind in kinds])


def test_batches_resume_and_evaluation_counts_each_example_once(tmp_path):
    store = DetectionTiles([labelled(tmp_path / "a.png", [])], ["ship"], TILING, 0.7).prepared()
    third = list(islice(training_batches(store, 2, 0, 0), 3))[2]
    np.testing.assert_array_equal(next(training_batches(store, 2, 0, 2))["image"], third["image"])
    present = [batch["present"].tolist() for batch in evaluation_batches(store, 2)]
    assert present == [[True, True], [True, False]]


def test_every_phrase_is_stored_once_with_its_restatements(tmp_path):
    path = labelled(tmp_path / "a.png", []).image
    texts = ["the left one", "the second one", "the big one", "the left one", "the top one"]
    phrases = [Phrase(path, text, (0, 0, 75, 25)) for text in texts]
    config = PhraseData(image_size=96, phrases_per_image=2)
    stored = examples(
        PhraseImages(phrases, config, lambda texts: np.int32([[len(t), 1] for t in texts]))
    )
    lengths = Counter(tuple(row) for e in stored for row in e["tokens"][e["valid"], :2, 0].tolist())
    assert lengths == {(12, 13): 2, (14, 0): 1, (11, 11): 2}
    np.testing.assert_allclose(stored[0]["boxes"][0], [0, 32, 48, 48])


def test_images_with_more_phrases_or_structure_weigh_more(tmp_path):
    sea = np.full((64, 128), 20, np.uint8)  # the canvas's padding must not count as structure
    coast = np.where(np.arange(128) < 64, sea, 220)
    paths = [labelled(tmp_path / f"{i}.png", [], x).image for i, x in enumerate([sea, sea, coast])]
    phrases = [Phrase(paths[i], "the ship", (0, 0, 9, 9)) for i in (0, 1, 1, 1, 1, 2)]
    config = PhraseData(image_size=128, phrases_per_image=4, favour_busy_images=True)
    store = PhraseImages(phrases, config, lambda texts: np.ones((len(texts), 2), np.int32))
    assert [example["valid"].sum() for example in examples(store)] == [1, 4, 1]
    np.testing.assert_allclose(store.weights, [2, 4 * 2, 104**0.5])


@pytest.mark.parametrize("seed", range(5))
def test_generated_targets_are_bright_where_their_boxes_are(seed):
    scene = generate_scene(np.random.default_rng(seed), 128)
    centres = np.stack(np.indices((128, 128))[::-1], axis=-1).reshape(-1, 2) + 0.5
    inside, pixels = np.asarray(points_in_rboxes(centres, scene.boxes)), scene.image.ravel()
    clutter = pixels[~inside.any(axis=1)].mean()
    assert all(2 < pixels[mask].mean() / clutter < 12 for mask in inside.T)
    assert ((scene.boxes[:, 2] >= 15) & (scene.boxes[:, 2] <= 70)).all()


def test_generated_phrases_point_at_the_right_object(tmp_path):
    write_scenes(tmp_path / "scenes", GeneratedScenes(train=20, val=0, test=0))
    images = {image.name: image for image in read_detection(tmp_path / "scenes").splits["train"]}
    rows = map(json.loads, (tmp_path / "scenes/train.jsonl").read_text().splitlines())
    leftmost = [row for row in rows if row["phrase"] == "the leftmost target"]
    assert leftmost
    for row in leftmost:
        centres = images[row["image"][-15:-4]].polygons.mean(axis=1)
        assert (row["box"][0] + row["box"][2]) / 2 == pytest.approx(centres[:, 0].min(), abs=0.02)
