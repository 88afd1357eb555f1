"""Generated boxes to time with, as float32 (cx, cy, w, h, angle), long side first."""

from collections.abc import Sequence

import numpy as np

CLASSES = 15


def scene(count: int, seed: int = 0, size: int = 1024) -> tuple[np.ndarray, np.ndarray]:
    """Boxes and their labels. They gather round a few sites, as in harbours and car parks."""
    rng = np.random.default_rng(seed)
    sites = max(count // 12, 1)
    site = rng.integers(sites, size=count)
    length = rng.lognormal(np.log(30), 0.6, sites)[site] * rng.uniform(0.8, 1.25, count)
    centres = (
        rng.uniform(0, size, (sites, 2))[site] + rng.normal(0, 2, (count, 2)) * length[:, None]
    )
    angle = rng.uniform(-np.pi / 4, 3 * np.pi / 4, sites)[site]
    boxes = np.column_stack([centres % size, length, length / rng.uniform(1.2, 5, count), angle])
    return boxes.astype(np.float32), (site + seed) % CLASSES


def dense(count: int, seed: int) -> np.ndarray:
    """Boxes that nearly all overlap."""
    low, high = [290, 290, 90, 30, -0.7], [320, 320, 200, 90, 2.3]
    return np.random.default_rng(seed).uniform(low, high, (count, 5)).astype(np.float32)


def clustered(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """A detector's candidates, eight for an object on average, and their scores."""
    rng = np.random.default_rng(seed)
    objects, _ = scene(count // 8, seed, int(25 * count**0.5))
    scores = rng.permutation(np.linspace(0.05, 1, count, dtype=np.float32))
    return _guessed(rng.choice(objects, count), rng), scores


def evaluation(images: int = 250) -> Sequence[tuple[np.ndarray, ...]]:
    """For each image: 50 objects and their labels, then 200 boxes, their scores and labels."""
    rng, out = np.random.default_rng(0), []
    for image in range(images):
        boxes, labels = scene(150, image)
        picked = rng.integers(150, size=200)
        scores = rng.random(200) ** np.where(picked < 50, 0.5, 3)
        out.append((boxes[:50], labels[:50], _guessed(boxes[picked], rng), scores, labels[picked]))
    return out


def _guessed(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    spread = np.column_stack([boxes[:, [3, 3, 2, 3]], np.full(len(boxes), 0.6)])
    return (boxes + spread * rng.normal(0, 0.12, boxes.shape)).astype(np.float32)
