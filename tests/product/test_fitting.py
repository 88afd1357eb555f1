from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from input_pipeline.polygons import boxes_to_polygons
from input_pipeline.records import LabelledImage
from rs_core.errors import UserError
from rs_jax.fitting import with_length, with_scale
from rs_jax.resuming import continuing
from rs_jax.runs import Manifest, Run
from rs_jax.schema import load_config


def fitted(length, width, *overrides):
    polygons = boxes_to_polygons(np.array([[500, 500, length, width, 0.3]] * 3))
    image = LabelledImage("a", None, polygons, ("ship",) * 3, np.zeros(3, bool))
    return with_scale(load_config("hq_s2anet_r18_cpu", ["augment.crop=192", *overrides]), [image])


@pytest.mark.parametrize(
    ("length", "width", "scale"),
    [(40, 12, 1), (768, 100, 0.25), (20, 5, 1.6), (4, 1, 2), (768, 16, 0.5)],
)
def test_objects_are_brought_to_a_size_that_the_network_can_learn(length, width, scale):
    assert fitted(length, width).data.scale == scale
    assert fitted(length, width, "data.scale=0.7").data.scale == 0.7


def test_the_length_grows_with_the_root_of_the_data_unless_it_is_given():
    config = replace(load_config("hq_s2anet_r18_cpu").train, batch_size=5)
    assert with_length(config, 40_000).steps == 2 * with_length(config, 10_000).steps
    assert with_length(replace(config, steps=7), 10_000).steps == 7
    assert with_length(replace(config, epochs=3), 10_000).total_steps(50) == 30


def test_a_run_goes_on_at_the_scale_that_it_chose():
    run = Run(Path("run"), fitted(768, 100), Manifest(data_digest="same"))
    assert continuing(run, load_config("hq_s2anet_r18_cpu")).data.scale == 0.25
    with pytest.raises(UserError, match=r"data\.scale was 0\.25"):
        continuing(run, load_config("hq_s2anet_r18_cpu", ["data.scale=1"]))
