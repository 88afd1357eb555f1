"""The peers' side of each timing. It runs in their own environment, on Python 3.10."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], Any]

_DEVKIT = """
import sys, pathlib, numpy as np
np.bool = bool
from dotadevkit.evaluate.task1 import voc_eval
root = sys.argv[1]
names = [path.stem[6:] for path in pathlib.Path(root, "task1").iterdir()]
files = root + "/task1/Task1_{:s}.txt", root + "/labelTxt/{:s}.txt", root + "/names.txt"
print(np.mean([voc_eval(*files, name, 0.5, True)[2] for name in names]))
"""


def _in_degrees(boxes: np.ndarray) -> np.ndarray:
    return boxes.astype(float) * [1, 1, 1, 1, 180 / np.pi]


def iou(folder: Path) -> Work:
    import powerboxes

    a, b = map(_in_degrees, np.load(folder / "boxes.npz").values())

    def work() -> Work:
        distances = powerboxes.parallel_rotated_iou_distance(a, b)
        return lambda: 1 - distances

    return work


def assignment(folder: Path) -> Work:
    """Only the IoU is on the clock."""
    overlaps = iou(folder)

    def work() -> Work:
        matrix = overlaps()
        return lambda: np.where(matrix().max(axis=1) >= 0.5, matrix().argmax(axis=1), -1)

    return work


def nms(folder: Path) -> Work:
    import powerboxes

    boxes, scores = np.load(folder / "boxes.npz").values()
    boxes, scores = _in_degrees(boxes), scores.astype(float)

    def work() -> Work:
        kept = powerboxes.rtree_rotated_nms(boxes, scores, 0.1, 0.0)
        return lambda: np.isin(np.arange(len(boxes)), kept)

    return work


def score(folder: Path, images: int) -> Work:
    command = [sys.executable, "-c", _DEVKIT, str(folder / f"submission{images}")]
    return lambda: float(subprocess.check_output(command).split()[-1])


def _s2anet(folder: Path) -> tuple[Any, Any, list[dict[str, Any]]]:
    """MMRotate's model, the normalised tile and its metadata."""
    import mmcv
    import mmrotate
    import torch
    from mmrotate.core.anchor import RotatedAnchorGenerator
    from mmrotate.models import build_detector

    # Its loss asks for anchors on a GPU, whatever the model is on.
    priors = RotatedAnchorGenerator.grid_priors
    RotatedAnchorGenerator.grid_priors = lambda self, sizes, *_, **__: priors(
        self, sizes, device="cpu"
    )
    name = ".mim/configs/s2anet/s2anet_r50_fpn_1x_dota_le135.py"
    config = mmcv.Config.fromfile(Path(mmrotate.__file__).parent / name).model
    config.backbone.init_cfg = None
    torch.manual_seed(0)
    model = build_detector(config)
    if (folder / "mmrotate.pth").exists():
        model.load_state_dict(torch.load(folder / "mmrotate.pth")["state_dict"])
    image = np.load(folder / "tile.npz")["image"]
    pixels = (image - [123.675, 116.28, 103.53]) / [58.395, 57.12, 57.375]
    meta = {"img_shape": image.shape, "pad_shape": image.shape, "scale_factor": np.ones(4, "f")}
    return (
        model,
        torch.tensor(pixels, dtype=torch.float32).permute(2, 0, 1)[None].contiguous(),
        [meta],
    )


def checkpoint(folder: Path) -> None:
    """Random weights, under which 2,000 candidates of a 1024 tile, or as many by area, pass."""
    import torch

    model, image, meta = _s2anet(folder)
    model.init_weights()
    logits: list[Any] = []
    last = model.odm_head.odm_cls
    last.register_forward_hook(lambda _, __, out: logits.append(out.flatten()))
    with torch.no_grad():
        for block in model.backbone.modules():
            if hasattr(block, "bn3"):
                block.bn3.weight.fill_(0.3)  # it starts at 0, which would leave the block idle
        last.weight *= 30
        last.bias.fill_(-20)
        model.eval().simple_test(image, meta)
        passing = torch.cat(logits).topk(2000 * image.numel() // (3 * 1024**2)).values[-1]
        last.bias += np.log(0.05 / 0.95) - passing
    torch.save({"state_dict": model.state_dict()}, folder / "mmrotate.pth")


def detect(folder: Path) -> Work:
    import torch

    model, image, meta = _s2anet(folder)
    model.eval()

    def work() -> np.ndarray:
        with torch.no_grad():
            found = np.concatenate(model.simple_test(image, meta)[0])
        return found[np.argsort(-found[:, 5])][:100, [5, 0, 1]]

    return work


def train_detector(folder: Path) -> Work:
    import torch

    model, image, meta = _s2anet(folder)
    model.train()
    tile = np.load(folder / "tile.npz")
    boxes, labels = ([torch.from_numpy(tile[name])] for name in ("boxes", "labels"))
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(trained, 0.00125 / 3, momentum=0.9, weight_decay=1e-4)

    def work() -> list[float]:
        optimizer.zero_grad()
        loss, terms = model._parse_losses(model.forward_train(image, meta, boxes, labels))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 35)
        optimizer.step()
        return [terms["odm.loss_bbox"], terms["odm.loss_cls"]]

    return work
