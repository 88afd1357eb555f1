"""Boxes that other tools lose, followed past the step that could lose them."""

import numpy as np

from input_pipeline.readers import read_detection
from rs_jax.merging import Pieces, suppress
from tests.data.labelled_folders import dota, only


def test_moored_ships_whose_upright_boxes_overlap_both_survive():
    boxes = np.array([[200, 200, 100, 12, np.pi / 4], [190, 210, 100, 12, np.pi / 4]])
    pieces = Pieces(boxes, np.array([0.9, 0.8]), np.zeros(2, int), np.zeros((2, 4)))
    np.testing.assert_array_equal(suppress(pieces, 0.1).boxes, boxes)


def test_an_object_past_the_edge_is_trained_on(tmp_path):
    from input_pipeline.tile_store import DetectionTiles
    from tests.data.test_stores import TILING, examples

    dota(tmp_path, rows="-6 10 34 10 34 30 -6 30 ship", width=200, height=200)
    tiles = examples(DetectionTiles([only(read_detection(tmp_path))], ["ship"], TILING, 0.7))
    [tile] = [tile for tile in tiles if tile["valid"].any()]
    np.testing.assert_allclose(tile["boxes"][0], [14, 20, 40, 20, 0], atol=1e-5)
    assert not tile["difficult"][0]
