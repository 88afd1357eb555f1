import jax
import numpy as np
import pytest
import shapely
from scipy import ndimage

from input_pipeline.augment import DetectionAugment, augment_tile
from input_pipeline.directions import restatements
from input_pipeline.phrase_augment import GroundingAugment, augment_phrases
from input_pipeline.symmetry import FLIP_X, FLIP_Y, TRANSPOSE, move_points
from tests.boxes import as_shapes

KEYS = jax.random.split(jax.random.key(0), 48)


def painted(box, side):
    y, x = np.indices((side, side)) + 0.5
    return shapely.contains_xy(as_shapes([box])[0], x, y)


def views(config, box, size=(80, 96)):
    image = np.repeat(painted(box, 96)[..., None], 3, axis=-1).astype(np.float32)
    inputs = image, np.array(size), np.float32([box]), np.ones(1, bool)
    return jax.device_get(jax.jit(jax.vmap(lambda key: augment_tile(key, *inputs, config)))(KEYS))


@pytest.mark.parametrize(
    ("config", "distinct"),
    [
        (DetectionAugment(flips=False), 1),
        (DetectionAugment(), 4),
        (DetectionAugment(flips=False, quarter_turns=True), 4),
        (DetectionAugment(quarter_turns=True), 8),
        (DetectionAugment(quarter_turns=True, crop=64, zoom=1.4, rotated_share=0.5), 48),
    ],
)
def test_boxes_move_with_the_image(config, distinct):
    out = views(config, [30, 41, 36, 12, 0.5])
    assert len(np.unique(out.boxes.round(2), axis=0)) == distinct
    assert out.whole.mean() > 0.7
    for image, boxes in zip(out.image, out.boxes, strict=True):
        band, blur = image[..., 0], np.array([0, 0, 4, 4, 0])
        assert not band[~painted(boxes[0] + blur, len(band))].any()
        assert (band[painted(boxes[0] - blur, len(band))] > 0.99).all()
        if not (band[[0, -1]].any() or band[:, [0, -1]].any()):  # all of it is in view
            centre = np.array(ndimage.center_of_mass(band))[::-1] + 0.5
            np.testing.assert_allclose(centre, boxes[0, :2], atol=0.2)


def test_an_object_larger_than_the_crop_is_still_a_target():
    assert views(DetectionAugment(crop=32), [48, 40, 70, 60, 0.1]).whole.mean() > 0.6


def test_an_object_mostly_out_of_view_is_cut_not_whole():
    out = views(DetectionAugment(), [40, 80, 30, 10, np.pi / 2])  # half is on the padding
    assert out.cut.all()
    assert not out.whole.any()


@pytest.mark.parametrize(
    ("phrase", "symmetry", "expected"),
    [
        (
            "bright tower on the left, north-east of the pond",
            FLIP_X,
            "bright tower on the right, north-west of the pond",
        ),
        ("Northernmost ship in the upper left", FLIP_Y, "Southernmost ship in the lower left"),
        ("the ship above the southwestern pier", FLIP_Y, "the ship below the northwestern pier"),
        ("the top-right tank", TRANSPOSE, "the bottom-left tank"),
        ("the northeast tank", TRANSPOSE | FLIP_X, "the southeast tank"),
        ("the least bright ship", FLIP_X, "the least bright ship"),
        ("the ship above the pier", TRANSPOSE, None),
        ("the ship to the left of the pier", TRANSPOSE, None),
        ("the horizontal ship", TRANSPOSE, None),
        ("the car right next to the tank", FLIP_X, None),
        ("the dome on top of the tower", FLIP_Y, None),
        ("the ship at 3 o'clock", FLIP_X, None),
        ("the ship of above average size", FLIP_Y, None),
        ("the ship with the lower brightness", FLIP_Y, None),
        ("the ship right off the coast", FLIP_X, None),
        ("the ship right above the pier", FLIP_X, None),
        ("the only ship left in the bay", FLIP_X, None),
        ("ship on the far left", FLIP_X, "ship on the far right"),
        ("the tank left of the pier", FLIP_X, "the tank right of the pier"),
        ("the NE tower", FLIP_X, None),
        ("the second ship", FLIP_X, None),
        ("the leftside ship", FLIP_X, None),
        ("左边的船", FLIP_X, None),
        ("le navire sur la gauche", FLIP_X, None),
    ],
)
def test_direction_words(phrase, symmetry, expected):
    assert restatements(phrase)[0] == phrase
    assert restatements(phrase)[symmetry] == expected


def test_direction_words_agree_with_the_geometry():
    places = {"left": (0, 1), "right": (2, 1), "top": (1, 0), "bottom": (1, 2)}
    for word, place in places.items():
        for symmetry, phrase in enumerate(restatements(f"the {word}most ship")):
            moved = move_points(np.array(place), np.int32(symmetry), 2)
            assert places[phrase.split()[1].removesuffix("most")] == tuple(moved.tolist())


@pytest.mark.parametrize("shrink_to", [(), (0.5, 0.75)])
def test_phrases_boxes_and_image_move_together_where_all_phrases_allow(shrink_to):
    config = GroundingAugment(flips=True, quarter_turns=True, shrink_to=shrink_to)
    image, boxes = np.zeros((64, 64, 3), np.float32), np.float32([[8, 16, 32, 24]] * 3)
    image[16:24, 8:32] = 1
    tokens = np.tile(np.arange(1, 9)[:, None], (3, 1, 2))
    tokens[1, 5:] = tokens[2] = 0  # the second phrase forbids three; the third is padding
    inputs = image, np.float32([0, 8, 64, 56]), boxes, tokens, np.array([True, True, False])
    images, moved, said = jax.vmap(lambda key: augment_phrases(key, *inputs, config))(KEYS)
    assert set(said[:, 0, 0].tolist()) == {1, 2, 3, 4, 5}
    for view, box in zip(np.asarray(images), moved[:, 0], strict=True):
        rows, columns = np.nonzero(view[..., 0] > 0.5)
        np.testing.assert_allclose(
            [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], box, atol=0.6
        )
