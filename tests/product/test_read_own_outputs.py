"""What `predict` writes, put beside its images, is a data set."""

import numpy as np
import pytest

from input_pipeline.rasters import open_scene
from input_pipeline.readers import read_detection, read_grounding
from rs_jax import outputs
from rs_jax.results import Detections, Groundings, Source
from tests.data.labelled_folders import assert_boxes, geotiff

BOXES = [[100, 50, 40, 20, 0.6], [30, 20, 25, 5, 2.0]]
CLASSES = ("Fishing Boat", "=1+1")


@pytest.fixture
def sources(tmp_path):
    found = []
    for name, crs in (("port.v2", "EPSG:32633"), ("港口 1", "EPSG:32634")):
        with open_scene(geotiff(tmp_path / f"{name}.tif", crs=crs)) as scene:
            found.append(Source.of(scene))
    return found


@pytest.mark.parametrize("ending", [".geojson", ".gpkg", ".txt"])
def test_detections(tmp_path, sources, ending):
    results = [Detections(source, BOXES, [0.9, 0.8], [0, 1], CLASSES) for source in sources]
    outputs.save(results, tmp_path / f"found{ending}")
    dataset = read_detection(tmp_path)
    assert not dataset.problems
    for record, source in zip(dataset.splits["train"], sources, strict=True):
        assert (record.image, record.classes) == (source.path, CLASSES)
        assert_boxes(record, BOXES, atol=0.05)


@pytest.mark.parametrize("ending", [".geojson", ".gpkg", ".csv"])
def test_groundings(tmp_path, sources, ending):
    results = [Groundings(source, ["the ship, moored"], [[10, 20, 50, 30]]) for source in sources]
    outputs.save(results, tmp_path / f"meant{ending}")
    phrases = read_grounding(tmp_path).splits["train"]
    assert [(p.image, p.text) for p in phrases] == [(s.path, "the ship, moored") for s in sources]
    np.testing.assert_allclose([p.box for p in phrases], [[10, 20, 50, 30]] * 2, atol=0.01)
