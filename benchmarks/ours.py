"""Our side of each timing, through the interfaces that users call."""

import json
import subprocess
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

import rs_jax

type Work = Callable[[], Any]


def yardstick(folder: Path) -> Work:
    import jax

    rng, product = np.random.default_rng(0), jax.jit(jax.numpy.matmul)
    a, b = (jax.device_put(rng.random(s, np.float32)) for s in ((4096, 2304), (2304, 256)))
    return lambda: product(a, b).block_until_ready()


def iou(folder: Path) -> Work:
    from rs_jax import ops

    a, b = np.load(folder / "boxes.npz").values()
    return lambda: np.asarray(ops.rotated_iou(a, b))


def assignment(folder: Path) -> Work:
    import jax

    from s2a_jax.assign import assign_boxes

    anchors, boxes = np.load(folder / "boxes.npz").values()
    assign, valid = jax.jit(assign_boxes), np.ones(len(boxes), bool)

    def work() -> Work:
        assign(anchors, boxes, valid, constant_factor=0.6).block_until_ready()
        # With no claims, the answer follows from the peer's IoU alone.
        return lambda: np.maximum(assign(anchors, boxes, valid, constant_factor=0.0), -1)

    return work


def nms(folder: Path) -> Work:
    from rs_jax import ops

    boxes, scores = np.load(folder / "boxes.npz").values()
    return lambda: np.asarray(ops.rotated_nms(boxes, scores, 0.1))


def merge(folder: Path) -> Work:
    """Candidates of one scene, each taken to come from the tile that its centre lies in."""
    from rs_jax.merging import Pieces, rejoin, suppress

    boxes, scores = np.load(folder / "boxes.npz").values()
    corners = boxes[:, :2].clip(0) // 824 * 824
    windows, side = np.hstack([corners, corners + 1024]), int(corners.max()) + 1024
    pieces = Pieces(boxes.astype(float), scores, np.zeros(len(boxes), int), windows)
    return lambda: suppress(rejoin(pieces, side, side), 0.1)


def detect(folder: Path, run: str) -> Work:
    model, image = rs_jax.load(folder / run), np.load(folder / "tile.npz")["image"]

    def work() -> np.ndarray:
        found = model.predict(image, min_score=0.05)
        return np.column_stack([found.scores, found.boxes[:, :2]])[:100]

    return work


def search_scene(folder: Path, run: str, across: int) -> Work:
    """A compressed GeoTIFF that is cut into `across` x `across` tiles."""
    import rasterio

    model, tile = rs_jax.load(folder / run), np.load(folder / "tile.npz")["image"]
    side = across * len(tile) - (across - 1) * model.config.data.overlap
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(1, 0, 5e5, 0, -1, 5e6)}
    form = {"dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open(folder / "scene.tif", "w", "GTiff", side, side, 3, **place, **form) as file:
        file.write(np.tile(tile, (across, across, 1))[:side, :side].transpose(2, 0, 1))
    return lambda: model.predict(folder / "scene.tif", min_score=0.05)


def network_alone(folder: Path, run: str, tiles: int) -> Work:
    import jax

    model, image = rs_jax.load(folder / run), np.load(folder / "tile.npz")["image"]
    batch = {"image": image[None], "size": np.array([image.shape[:2]], np.int32)}
    return lambda: [
        jax.block_until_ready(model.network(model.variables, batch)) for _ in range(tiles)
    ]


def train_detector(folder: Path, run: str) -> Work:
    """One tile, under S2ANet's recipe. It is not flipped, so that the peer has the same loss."""
    from dataclasses import replace

    from benchmarks.models import detection_batch, training_step
    from input_pipeline.augment import DetectionAugment
    from rs_jax.schema import load_config
    from s2a_jax.task import DetectionTask

    model = rs_jax.load(folder / run)
    task = DetectionTask(
        model.module, DetectionAugment(flips=False, min_visible=0, ignore_cut=False)
    )
    config = replace(load_config("s2anet_r50_dota").train, batch_size=1)
    batch = detection_batch(**np.load(folder / "tile.npz"), count=1)
    step = training_step(task, config, model.variables, batch)
    # FAM's loss cannot be compared: its anchors tie, and the peer's rounding breaks the ties.
    return lambda: [float(loss) for name, loss in sorted(step().items()) if "odm" in name]


def ground(folder: Path, run: str, phrases: int) -> Work:
    from benchmarks.models import PHRASES, grounding_batch

    model = rs_jax.load(folder / run)
    image = grounding_batch(model.config.data.image_size, 1)["image"][0]
    return lambda: model.predict(image, PHRASES[:phrases])


def train_grounder(folder: Path, run: str) -> Work:
    from dataclasses import replace

    from benchmarks.models import grounding_batch, training_step
    from tacmt_jax.task import GroundingTask

    model = rs_jax.load(folder / run)
    task, config = GroundingTask(model.module, model.config.augment), model.config
    batch = grounding_batch(config.data.image_size, 2)
    step = training_step(task, replace(config.train, batch_size=2), model.variables, batch)
    return lambda: float(step()["loss"])


def pipeline(folder: Path, tiles: int) -> Work:
    """Reads generated 1024 tiles from the prepared store."""
    from rs_jax.preparation import prepare_detection
    from rs_jax.schema import load_config

    scenes = "data.generated={train: 12, val: 1, test: 0, size: 1024}"
    config: Any = load_config("s2anet_r50_dota", [scenes, "data.train_splits=[train]"])
    batches = prepare_detection(config).batches(config.train).batches(0)
    return lambda: sum(len(batch["image"]) for batch in islice(batches, tiles // 2))


def _command(*arguments: str | Path) -> str:
    program = Path(sys.executable).with_name("rs-jax")
    return subprocess.run(
        [program, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def score(folder: Path, images: int) -> Work:
    files = [folder / f"submission{images}" / part for part in ("task1", "labelTxt")]
    return lambda: json.loads(_command("score", *files, "--json"))["mAP"]


def help_text(folder: Path) -> Work:
    return lambda: _command("--help")


def predict_chip(folder: Path, run: str) -> Work:
    from PIL import Image

    Image.fromarray(np.load(folder / "tile.npz")["image"]).save(folder / "chip.png")
    return lambda: _command(
        "predict", folder / run, folder / "chip.png", "--out", folder / "c.json"
    )
