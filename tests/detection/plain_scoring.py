"""DOTA's rules as plain loops, for one class, to test the vectorised code against."""

import numpy as np


def plain_ap(detections, difficult, threshold=0.5, kind="11-point"):
    """`detections` is a list of (score, IoU with each object); `difficult` flags each object."""
    taken, hits, false_alarms, curve = set(), 0, 0, []
    for _, overlaps in sorted(detections, key=lambda detection: -detection[0]):
        best = int(np.argmax(overlaps))
        if overlaps[best] > threshold and difficult[best]:
            continue
        if overlaps[best] > threshold and best not in taken:
            taken.add(best)
            hits += 1
        else:
            false_alarms += 1
        curve.append((hits / list(difficult).count(False), hits / (hits + false_alarms)))

    def best_precision(level):
        return max((precision for recall, precision in curve if recall >= level), default=0)

    if kind == "11-point":
        return sum(best_precision(step * 0.1) for step in range(11)) / 11
    levels = sorted({recall for recall, _ in curve})
    return sum((b - a) * best_precision(b) for a, b in zip([0, *levels], levels, strict=False))
