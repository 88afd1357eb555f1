"""Runs the manual's commands and Python blocks as they are written, on tiny models and data."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rs_jax
from input_pipeline.config import GeneratedScenes
from input_pipeline.generated import write_scenes
from input_pipeline.rasters import open_scene
from rs_jax.results import Detections, Source
from tests.data.raster_files import UTM, write_raster

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BRIEF = ["train.steps=1", "train.batch_size=2", "model.backbone.pretrained=null"]
BRIEF += ["model.backbone.depth=10", "model.backbone.width=8"]
TINY = {
    "hq_s2anet_r18_cpu": [
        *("model.channels=16", "model.iou_loss_weight=0", "data.tile_size=128"),
        *("data.overlap=32", "augment.crop=null", "augment.zoom=1"),
    ],
    "tacmt_r18_cpu": [
        *("model.width=16", "model.decoder_layers=1", "data.image_size=64"),
        "model.text.pretrained=null",
    ],
}
# These need a PyTorch file or a second host. Other tests run them; here they are only parsed.
TESTED_ELSEWHERE = r"\.pth|runs/s2anet|--hosts"
BOXES = np.float32([[40, 40, 30, 10, 0], [90, 80, 30, 10, 1]])


def blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())


def commands(block):
    """The arguments of each of our commands, and None for a step that the reader does by hand."""
    for line in block.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["rs-jax", *arguments]:
                yield arguments
            case ["python", "train.py", *arguments]:
                yield ["train", *arguments]
            case [] if "QGIS" in line:
                yield None


def label(image, target):
    with open_scene(image) as scene:
        Detections(Source.of(scene), BOXES, np.ones(2), np.zeros(2, int), ("ship",)).save(target)


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """A folder with every file that the manual names, and its two runs."""
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        write_scenes(Path("PHRASES"), GeneratedScenes(train=4, val=2, test=2))
        for name in ("DATA", "DOTA", "SSDD", "SCENES"):
            shutil.copytree("PHRASES", name, ignore=shutil.ignore_patterns("*.jsonl"))
        chip = np.asarray(Image.open("DOTA/val/images/val_00000.png"))
        write_raster(Path("scene.tif"), np.tile(chip, (8, 8)), **UTM)
        write_raster(Path("chip.tif"), chip, **UTM)
        write_raster(Path("new/images/a.tif"), chip, **UTM)
        label("chip.tif", "sea.geojson")
        Image.fromarray(chip).save("chip.png")
        Path("questions.csv").write_text("image,phrase\nchip.tif,the leftmost ship\n")
        label("DOTA/val/images/val_00000.png", "results.zip")
        shutil.unpack_archive("results.zip", "Task1_results")
        for run, config, data in (
            ("ships", "hq_s2anet_r18_cpu", "DATA"),
            ("towers", "tacmt_r18_cpu", "PHRASES"),
        ):
            rs_jax.train(config, f"runs/{run}", [f"data.root={data}", *BRIEF, *TINY[config]])
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_a_page_runs(page, desk, cli, monkeypatch):
    monkeypatch.chdir(desk)
    names = {"model": rs_jax.load("runs/ships"), "scores": np.float32([0.9, 0.8])}
    names |= dict.fromkeys(["objects", "anchors", "boxes"], BOXES)
    for language, block in blocks(page):
        if language == "python":
            exec(block, names)
        for arguments in commands(block) if language == "sh" else ():
            if arguments is None:
                label("new/images/a.tif", "new/labels.gpkg")
                continue
            if re.search(TESTED_ELSEWHERE, " ".join(arguments)):
                arguments.append("--help")
            elif arguments[0] == "train":
                arguments += [*BRIEF, *TINY[arguments[arguments.index("--config") + 1]]]
            result = cli(*arguments)
            assert result.status == 0, f"{shlex.join(arguments)}\n{result.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
