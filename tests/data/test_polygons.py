from itertools import permutations

import numpy as np
import pytest
import shapely

from input_pipeline.polygons import (
    boxes_to_polygons,
    enclosing_rectangle,
    polygon_areas,
    polygons_to_boxes,
    untangled,
)

ORDERS = np.array(list(permutations(range(4))))


def test_every_order_of_the_corners_gives_one_box():
    corners = np.array([(90, 80), (122, 104), (110, 120), (78, 96)])
    boxes = polygons_to_boxes(corners[ORDERS])
    np.testing.assert_allclose(boxes, [[100, 100, 40, 20, 0.6435]] * 24, atol=1e-4)
    np.testing.assert_allclose(polygon_areas(untangled(corners[ORDERS])), 800)


def test_a_trapezoid_gives_its_least_rectangle():
    boxes = polygons_to_boxes([[(0, 0), (40, 0), (30, 10), (10, 10)]])
    np.testing.assert_allclose(boxes, [[20, 5, 40, 10, 0]], atol=1e-12)


def test_random_quadrilaterals_agree_with_shapely():
    points = np.random.default_rng(0).uniform(0, 100, (500, 4, 2))
    boxes = polygons_to_boxes(points)
    least = shapely.area(shapely.oriented_envelope(shapely.multipoints(points)))
    np.testing.assert_allclose(boxes[:, 2] * boxes[:, 3], least, rtol=1e-9)
    rectangles = shapely.buffer(shapely.polygons(boxes_to_polygons(boxes)), 1e-8)
    assert shapely.contains(rectangles, shapely.multipoints(points)).all()
    assert (boxes[:, 2] >= boxes[:, 3]).all()
    assert ((-np.pi / 4 <= boxes[:, 4]) & (boxes[:, 4] < 3 * np.pi / 4)).all()
    np.testing.assert_array_equal(polygons_to_boxes(points[:, [2, 0, 3, 1]]), boxes)


def test_boxes_come_back_from_their_corners():
    low, high = [0, 0, 50, 1, -np.pi / 4], [2e4, 2e4, 90, 49, 3 * np.pi / 4]
    boxes = np.random.default_rng(1).uniform(low, high, (500, 5))
    np.testing.assert_allclose(polygons_to_boxes(boxes_to_polygons(boxes)), boxes, atol=1e-8)


@pytest.mark.parametrize(
    ("box", "expected"),
    [
        ([0, 0, 8, 2, 3 * np.pi / 4], [0, 0, 8, 2, -np.pi / 4]),
        ([0, 0, 2, 8, 0], [0, 0, 8, 2, np.pi / 2]),
        ([5, 5, 4, 4, np.pi / 2], [5, 5, 4, 4, 0]),
        ([3, 4, 0, 0, 1], [3, 4, 0, 0, 0]),
    ],
)
def test_the_edges_of_the_convention(box, expected):
    np.testing.assert_allclose(polygons_to_boxes(boxes_to_polygons([box])), [expected], atol=1e-9)


def test_no_rows():
    assert polygons_to_boxes(np.zeros((0, 4, 2))).shape == (0, 5)
    assert boxes_to_polygons(np.zeros((0, 5))).shape == (0, 4, 2)


def test_untangling_mends_only_crossed_outlines():
    points = np.random.default_rng(2).uniform(0, 100, (500, 4, 2))
    simple, mended = shapely.is_valid(shapely.polygons(points)), untangled(points)
    assert shapely.is_valid(shapely.polygons(mended)).all()
    np.testing.assert_array_equal(mended[simple], points[simple])
    np.testing.assert_allclose(polygon_areas(mended), shapely.area(shapely.polygons(mended)))


def test_the_rectangle_around_an_outline():
    corners = boxes_to_polygons([[5e5, 4e6, 40, 10, 0.3]])[0]
    outline = np.concatenate([corners, (corners + corners.mean(axis=0)) / 2])
    box = polygons_to_boxes(enclosing_rectangle(outline))
    np.testing.assert_allclose(box, [[5e5, 4e6, 40, 10, 0.3]], atol=1e-6, rtol=0)
    for flat in ([[1, 1]], [[0, 0], [1, 1], [2, 2]]):
        assert polygon_areas(enclosing_rectangle(np.array(flat, float))) == 0
