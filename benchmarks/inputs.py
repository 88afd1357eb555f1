"""Cases that write the files that both sides then read."""

from importlib import import_module
from pathlib import Path

import numpy as np

from input_pipeline.classes import DOTA_CLASSES
from input_pipeline.polygons import boxes_to_polygons


def pairs(folder: Path, source: str, kind: str, count: int, others: int) -> None:
    """Two sets of boxes. With the kind `anchors`, `count` is the side of a tile."""
    from s2a_jax.anchors import grid_anchors, level_shapes

    workloads = import_module(source)
    if kind == "dense":
        a, b = workloads.dense(count, 0), workloads.dense(others, 1)
    elif kind == "anchors":
        a, b = grid_anchors(level_shapes(count, count)), workloads.scene(others, 1, count)[0]
    else:
        a, b = workloads.scene(count, 0)[0], workloads.scene(others, 1)[0]
    np.savez(folder / "boxes.npz", a=a, b=b)


def candidates(folder: Path, source: str, count: int) -> None:
    boxes, scores = import_module(source).clustered(count)
    np.savez(folder / "boxes.npz", boxes=boxes, scores=scores)


def tile(folder: Path, source: str, side: int, objects: int) -> None:
    boxes, labels = import_module(source).scene(objects, 0, side)
    image = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    np.savez(folder / "tile.npz", image=image, boxes=boxes, labels=labels)


def submission(folder: Path, source: str, images: int) -> None:
    """DOTA label files and a Task1 folder, with 200 detections for each image."""
    folder = folder / f"submission{images}"
    for part in ("labelTxt", "task1"):
        (folder / part).mkdir(parents=True)
    lines: dict[str, list[str]] = {name: [] for name in DOTA_CLASSES}
    for i, (objects, classes, *found) in enumerate(import_module(source).evaluation(images)):
        rows = zip(_corners(objects), classes, strict=True)
        text = "".join(f"{corners} {DOTA_CLASSES[label]} 0\n" for corners, label in rows)
        (folder / "labelTxt" / f"P{i}.txt").write_text(text)
        for corners, score, label in zip(_corners(found[0]), *found[1:], strict=True):
            lines[DOTA_CLASSES[label]].append(f"P{i} {score:.7f} {corners}\n")
    for name, rows_of_class in lines.items():
        (folder / "task1" / f"Task1_{name}.txt").write_text("".join(rows_of_class))
    (folder / "names.txt").write_text("".join(f"P{i}\n" for i in range(images)))


def _corners(boxes: np.ndarray) -> list[str]:
    return [" ".join(f"{x:.1f}" for x in row.ravel()) for row in boxes_to_polygons(boxes)]


def converted_run(folder: Path) -> None:
    import rs_jax

    rs_jax.convert(folder / "mmrotate.pth", folder / "converted")


def random_run(folder: Path, name: str, config: str, settings: list[str]) -> None:
    """A run with random weights. A detector passes about 2,000 candidates on the tile."""
    from contextlib import closing

    from benchmarks import models
    from rs_core.training.checkpoints import Checkpoints
    from rs_jax.runs import Manifest, Run
    from rs_jax.schema import DetectionConfig, load_config
    from s2a_jax.model import S2ANet
    from tacmt_jax.config import TextConfig
    from tacmt_jax.model import TACMT
    from tacmt_jax.text import Text, new_text

    run = Run(folder / name, load_config(config, settings), Manifest(class_names=DOTA_CLASSES))
    run.write()
    if isinstance(run.config, DetectionConfig):
        image = np.load(folder / "tile.npz")["image"]
        variables = models.detector_weights(S2ANet(run.config.model, len(DOTA_CLASSES)), image)
    else:
        Text(new_text(TextConfig(), models.PHRASES).tokenizer, models.BERT_BASE).write(
            run.text_folder
        )
        variables = models.grounder_weights(TACMT(run.config.model, models.BERT_BASE))
    with closing(Checkpoints(run.folder / "checkpoints")) as checkpoints:
        checkpoints.save(0, {"variables": variables})
