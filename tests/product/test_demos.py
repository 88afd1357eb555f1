"""Both demo configs learn, as scored on generated scenes that they have not seen."""

import pytest

import rs_jax

pytestmark = pytest.mark.slow


def test_detection(tmp_path):
    run = rs_jax.train("demo_detection", tmp_path / "run")
    assert rs_jax.evaluate(run, split="test").as_json()["mAP"] >= 0.7


def test_grounding_uses_its_phrases(tmp_path):
    run = rs_jax.train("demo_grounding", tmp_path / "run")
    right, shuffled = (rs_jax.evaluate(run, split="test", shuffle_phrases=s) for s in (False, True))
    assert right["acc@0.5"] >= shuffled["acc@0.5"] + 0.2
