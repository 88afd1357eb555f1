import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from scipy.ndimage import map_coordinates

from rs_core.hardware import traced_for
from rs_jax import ops
from tests.boxes import as_shapes, greedy_nms, random_boxes, true_iou


@pytest.mark.parametrize("seed", range(4))
def test_iou_equals_shapelys(seed):
    a, b = random_boxes(seed, 60, field=90), random_boxes(seed + 10, 50, field=90)
    iou, expected = ops.rotated_iou(a, b), true_iou(a, b)
    np.testing.assert_allclose(iou, expected, atol=1e-5)
    assert not np.asarray(iou)[expected == 0].any()


@pytest.mark.parametrize("place", [0, 19000])
def test_one_box_written_in_several_ways_overlaps_itself(place):
    box = np.array([place, place, 181.3, 135.7, 0.96])
    turned = [place, place, 135.7, 181.3, 0.96 + np.pi / 2]
    others = np.array([box, box + np.array([1e-4, 1e-4, 0, 0, 0]), turned])
    assert (ops.rotated_iou(box[None], others) >= 0.999).all()


def test_degenerate_boxes_give_zero_and_finite_gradients():
    a = np.array([[130, 400, 1e-6, 2000, 1.8], [0, 0, 0, 0, 0], [5, 5, -10, -10, 0]])
    b = np.array([[150, 430, 300, 310, 3.1], [0, 0, 0, 0, 0], [5, 5, 10, 10, 0]])
    iou = ops.paired_rotated_iou(a, b)
    assert ((iou >= 0) & (iou < 1e-6)).all()
    assert np.isfinite(jax.grad(lambda a: ops.rotated_iou(a, b).sum())(a)).all()


def test_iou_gradient_equals_finite_differences_of_shapely():
    a, b = (random_boxes(seed, 40, field=12).astype(float) for seed in (0, 1))
    gradients = jax.grad(lambda a, b: ops.paired_rotated_iou(a, b).sum(), (0, 1))(a, b)
    for gradient, (x, y) in zip(gradients, ((a, b), (b, a)), strict=True):
        steps = 1e-6 * np.eye(5)
        slopes = [np.diag(true_iou(x + step, y) - true_iou(x - step, y)) / 2e-6 for step in steps]
        np.testing.assert_allclose(gradient, np.transpose(slopes), atol=2e-4)


@pytest.mark.parametrize("count", [100, 300])  # few boxes take another path than many
@pytest.mark.parametrize(("seed", "threshold"), [(0, 0.1), (1, 0.3), (2, 0.6)])
def test_nms_equals_a_plain_loop(seed, threshold, count):
    rng, boxes = np.random.default_rng(seed), random_boxes(seed, count)
    scores = rng.random((count, 3)).round(1)  # with ties
    valid = rng.random((count, 3)) < 0.8
    kept = ops.multiclass_rotated_nms(boxes, scores, threshold, valid=valid)
    for label in range(3):
        expected = greedy_nms(boxes, scores[:, label], threshold, valid[:, label])
        np.testing.assert_array_equal(kept[:, label], expected)


@pytest.mark.parametrize(
    ("rows", "columns", "field"), [(2001, 300, 3000), (300, 2001, 3000), (2001, 300, 99)]
)
def test_large_matrices_and_their_gradients_equal_pair_by_pair(rows, columns, field):
    a, b = random_boxes(0, rows, field=field), random_boxes(1, columns, field=field)

    def by_pair(a, b):
        return ops.paired_rotated_iou(a[:, None], b)

    assert (by_pair(a, b) > 0).sum() > 100
    np.testing.assert_allclose(ops.rotated_iou(a, b), by_pair(a, b), atol=1e-5)
    if rows < columns:
        ours, expected = (
            jax.jit(jax.grad(lambda a, f=f: f(a, b).sum()))(a) for f in (ops.rotated_iou, by_pair)
        )
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("count", [150, 300])
def test_nms_follows_a_long_chain_of_suppressions(count):
    boxes = np.array([[6 * i, 0, 10, 10, 0] for i in range(count)], float)
    kept = ops.rotated_nms(boxes, -np.arange(count, dtype=float))
    np.testing.assert_array_equal(kept, np.arange(count) % 2 == 0)


@pytest.mark.parametrize("count", [80, 300])
def test_nms_under_vmap_and_with_no_boxes(count):
    boxes = np.stack([random_boxes(seed, count, field=100) for seed in range(3)])
    scores = np.random.default_rng(0).random((3, count))
    expected = [greedy_nms(*image, 0.1) for image in zip(boxes, scores, strict=True)]
    np.testing.assert_array_equal(jax.jit(jax.vmap(ops.rotated_nms))(boxes, scores), expected)
    assert ops.rotated_nms(np.zeros((0, 5)), np.zeros(0)).shape == (0,)


def test_an_accelerators_form_of_nms_is_greedy_too():
    boxes, scores = random_boxes(0, 700, field=400), np.random.default_rng(0).random((700, 2))
    with traced_for("tpu"):
        kept = ops.multiclass_rotated_nms(boxes, scores)
    np.testing.assert_array_equal(kept.T, [greedy_nms(boxes, column, 0.1) for column in scores.T])


def test_decoding_undoes_encoding():
    anchors, targets = random_boxes(0, 100), random_boxes(1, 100)
    deltas = ops.encode_deltas(anchors, targets)
    np.testing.assert_allclose(ops.decode_deltas(anchors, deltas), targets, atol=1e-3)


def test_polygons_come_back_as_their_boxes_in_any_corner_order():
    boxes = random_boxes(0, 100)
    polygons = np.asarray(ops.rboxes_to_polygons(boxes))
    np.testing.assert_allclose(
        polygons[..., 0].min(1), shapely.bounds(as_shapes(boxes))[:, 0], atol=1e-3
    )
    shuffled = polygons[:, np.random.default_rng(0).permutation(4)]
    np.testing.assert_allclose(ops.polygons_to_rboxes(shuffled), boxes, atol=1e-3)


def test_any_quadrilateral_gets_its_least_rectangle():
    points = np.random.default_rng(0).uniform(0, 100, (200, 4, 2))
    boxes = np.asarray(ops.polygons_to_rboxes(points))
    least = shapely.area(shapely.oriented_envelope(shapely.multipoints(points)))
    np.testing.assert_allclose(boxes[:, 2] * boxes[:, 3], least, rtol=1e-3)


def test_points_in_boxes():
    boxes, points = random_boxes(0, 20), np.random.default_rng(0).uniform(0, 200, (500, 2))
    expected = shapely.contains_xy(as_shapes(boxes)[None], points[:, :1], points[:, 1:])
    np.testing.assert_array_equal(ops.points_in_rboxes(points, boxes), expected)


def test_upright_iou_and_giou():
    corners = np.sort(np.random.default_rng(0).uniform(0, 9, (2, 100, 2, 2)), axis=2)
    a, b = corners.reshape(2, 100, 4)
    first, second = shapely.box(*a.T), shapely.box(*b.T)
    union = shapely.union(first, second)
    iou = shapely.area(shapely.intersection(first, second)) / shapely.area(union)
    giou = iou - 1 + shapely.area(union) / shapely.area(shapely.envelope(union))
    np.testing.assert_allclose(ops.paired_iou(a, b), iou, atol=1e-5)
    np.testing.assert_allclose(ops.paired_giou(a, b), giou, atol=1e-5)
    np.testing.assert_allclose(ops.cxcywh_to_xyxy(ops.xyxy_to_cxcywh(a)), a, atol=1e-5)
    assert ops.paired_giou(jnp.zeros(4), jnp.zeros(4)) == 0


def test_bilinear_sampling_fades_to_zero_off_the_map():
    rng = np.random.default_rng(0)
    image, points = rng.random((5, 7, 2)), rng.uniform(-2, 8, (300, 2))
    expected = [
        map_coordinates(band, points.T[::-1], order=1, mode="grid-constant")
        for band in image.transpose(2, 0, 1)
    ]
    np.testing.assert_allclose(ops.bilinear_sample(image, points).T, expected, atol=1e-5)
    assert not ops.bilinear_sample(image, np.array([[1e12, -1e12]])).any()
