"""Random rotated boxes, and slow but plain answers about them."""

import numpy as np
import shapely
from shapely import affinity


def random_boxes(seed, count, field=200, longest=60):
    rng = np.random.default_rng(seed)
    length = rng.uniform(6, longest, count)
    columns = *rng.uniform(0, field, (2, count)), length, length / rng.uniform(1.05, 5, count)
    return np.column_stack([*columns, rng.uniform(-0.78, 2.35, count)]).astype(np.float32)


def as_shapes(boxes):
    def shape(cx, cy, w, h, angle):
        turned = affinity.rotate(shapely.box(-w / 2, -h / 2, w / 2, h / 2), angle, use_radians=True)
        return affinity.translate(turned, cx, cy)

    return np.array([shape(*box) for box in np.asarray(boxes, float)])


def true_iou(a, b):
    a, b = as_shapes(a)[:, None], as_shapes(b)[None]
    shared = shapely.area(shapely.intersection(a, b))
    return shared / (shapely.area(a) + shapely.area(b) - shared)


def greedy_nms(boxes, scores, threshold, valid=None):
    iou, kept = true_iou(boxes, boxes), []
    for i in np.argsort(-scores, kind="stable"):
        if (valid is None or valid[i]) and all(iou[i, j] <= threshold for j in kept):
            kept.append(i)
    return np.isin(np.arange(len(boxes)), kept)
