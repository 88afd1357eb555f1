"""Generated SAR-like scenes of ships and tanks on speckled clutter, with rule-made phrases."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from input_pipeline.config import GeneratedScenes
from input_pipeline.polygons import boxes_to_polygons
from input_pipeline.rule_phrases import SIDES, furthest_wordings, leader
from rs_core.files import written_whole

CLASSES = ("ship", "tank")
_LOOKS = 4  # of the speckle
_CLUTTER_LEVEL = 24  # on the 0..255 scale, so that a target ten times as bright just fits
_CLEAR_LEAD = 10  # pixels by which the leftmost must lead the next, and so on


class GeneratedScene(NamedTuple):
    image: np.ndarray  # [S, S] uint8 amplitude
    boxes: np.ndarray  # [N, 5]
    labels: np.ndarray  # [N], into CLASSES


def generate_scene(rng: np.random.Generator, size: int) -> GeneratedScene:
    """Targets are 15 to 70 px long, and 3 to 10 times as bright as the clutter."""
    boxes, labels = _place_targets(rng, size)
    swell = Image.fromarray(rng.uniform(0.7, 1.3, (4, 4)).astype(np.float32))
    level = np.array(swell.resize((size, size), Image.Resampling.BICUBIC))
    for box, label in zip(boxes, labels, strict=True):
        left, top = np.maximum(box[:2] - box[2], 0).astype(int)
        patch = level[top : int(box[1] + box[2]), left : int(box[0] + box[2])]
        rows, columns = np.indices(patch.shape) + 0.5
        offset = (columns + left - box[0] + 1j * (rows + top - box[1])) * np.exp(-1j * box[4])
        power = 4 if CLASSES[label] == "ship" else 8  # a rounded hull, or a square roof
        inside = (2 * offset.real / box[2]) ** power + (2 * offset.imag / box[3]) ** power <= 1
        patch[inside] *= rng.uniform(3, 10)
    speckle = np.sqrt(rng.gamma(_LOOKS, 1 / _LOOKS, level.shape))
    image = np.clip(_CLUTTER_LEVEL * level * speckle, 0, 255).astype(np.uint8)
    return GeneratedScene(image, boxes, labels)


def _place_targets(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Two to four targets for each 128 x 128 pixels, whole and clear of each other."""
    wanted = rng.integers(2, 5) * (size // 128) ** 2
    boxes, labels = np.empty((0, 5)), []
    for _ in range(50 * wanted):
        label = int(rng.random() < 0.35)
        length = rng.uniform(24, 70) if CLASSES[label] == "ship" else rng.uniform(15, 26)
        beam = length / (rng.uniform(3, 4.5) if CLASSES[label] == "ship" else rng.uniform(1, 1.3))
        reach = np.hypot(length, beam) / 2
        centre = rng.uniform(reach, size - reach, 2)
        gaps = np.hypot(*(boxes[:, :2] - centre).T) - np.hypot(*boxes[:, 2:4].T) / 2 - reach
        if (gaps > 0).all() and len(boxes) < wanted:
            boxes = np.vstack([boxes, [*centre, length, beam, rng.uniform(-1, 3) * np.pi / 4]])
            labels.append(label)
    return boxes, np.array(labels)


def scene_phrases(rng: np.random.Generator, scene: GeneratedScene) -> Iterator[tuple[str, int]]:
    """Phrases that fit exactly one object, each with that object's index."""
    for label, name in enumerate(CLASSES):
        if len(members := np.flatnonzero(scene.labels == label)) == 1:
            yield f"the {name}", members[0]
    for side in SIDES:
        if (index := leader(scene.boxes[:, :2] @ side.step, _CLEAR_LEAD)) is not None:
            yield str(rng.choice(furthest_wordings("target", side)[:2])), index


def write_scenes(folder: Path, config: GeneratedScenes) -> None:
    """Writes `<split>/images`, `<split>/labelTxt` in DOTA's form, and `<split>.jsonl`."""
    with written_whole(folder.resolve(), fresh=True) as draft:
        for number, split in enumerate(("train", "val", "test")):
            rng = np.random.default_rng([config.seed, number])
            rows = [
                row
                for index in range(getattr(config, split))
                for row in _write_scene(draft, split, f"{split}_{index:05}", rng, config.size)
            ]
            if rows:
                (draft / f"{split}.jsonl").write_text("".join(rows))


def _write_scene(
    root: Path, split: str, name: str, rng: np.random.Generator, size: int
) -> list[str]:
    """Writes a scene and its labels, and returns its lines of the phrase file."""
    scene = generate_scene(rng, size)
    polygons = boxes_to_polygons(scene.boxes).round(2)
    image, labels = f"{split}/images/{name}.png", f"{split}/labelTxt/{name}.txt"
    for path in (image, labels):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(scene.image).save(root / image)
    rows = (
        f"{' '.join(map(str, polygon.ravel()))} {CLASSES[label]} 0\n"
        for polygon, label in zip(polygons, scene.labels, strict=True)
    )
    (root / labels).write_text("".join(rows))
    upright = np.concatenate([polygons.min(axis=1), polygons.max(axis=1)], axis=1)
    return [
        json.dumps({"image": image, "phrase": text, "box": upright[index].tolist()}) + "\n"
        for text, index in scene_phrases(rng, scene)
    ]
