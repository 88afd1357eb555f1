"""`make demo`, as users run it. The scores are on generated scenes that training never saw."""

import subprocess

import pytest

import rs_jax

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run(["make", "demo", f"DEMO={folder}"], check=True, cwd=pytestconfig.rootpath)
    return folder


def test_both_models_draw_their_predictions(demo):
    assert len(list(demo.glob("pictures/found_*.png"))) == 4
    assert len(list(demo.glob("pictures/meant_*.png"))) == 4


def test_detection_learns(demo):
    assert rs_jax.evaluate(demo / "detection", split="test").as_json()["mAP"] >= 0.7


def test_grounding_uses_its_phrases(demo):
    right, shuffled = (
        rs_jax.evaluate(demo / "grounding", split="test", shuffle_phrases=shuffle)["acc@0.5"]
        for shuffle in (False, True)
    )
    assert right >= shuffled + 0.2
