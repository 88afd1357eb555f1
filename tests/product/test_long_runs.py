"""Real runs, killed at random and spread over devices and hosts.

With RS_JAX_THOROUGH=1, both models are tried and each is killed 20 times, in about 20 minutes.
"""

import json
import os
import random
import shutil
import time
from pathlib import Path

import chex
import pytest

import rs_jax
from tests.processes import finish, loopback_address, start
from tests.product.conftest import TINY_DETECTOR, TINY_GROUNDER

pytestmark = pytest.mark.slow

THOROUGH = "RS_JAX_THOROUGH" in os.environ
KILLS = 20 if THOROUGH else 2
MODELS = {"demo_detection": TINY_DETECTOR} | ({"demo_grounding": TINY_GROUNDER} if THOROUGH else {})


def training(config, scenes, folder, *settings):
    settings = [*MODELS[config], f"data.root={scenes}", "train.log_every=1", *settings]
    return ["train.py", "--config", config, "--workdir", folder, "--set", *settings]


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("config", MODELS)
def test_a_run_killed_at_random_ends_bit_for_bit(config, scenes, tmp_path):
    settings = [
        f"train.steps={4 + 3 * KILLS}",
        "train.checkpoint_every=2",
        "train.evaluate_every=3",
    ]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    finish(start(*training(config, scenes, whole, *settings)))

    copy = shutil.copytree(scenes, tmp_path / "scenes")  # so that its tiles are prepared afresh
    stores = Path(os.environ["RS_JAX_CACHE"], "data")
    rng = random.Random(0)
    for kill in range(KILLS):
        preparing = kill < max(KILLS // 5, 1)
        folder, pattern = (
            (stores, "*/*/incomplete*") if preparing else (killed, "checkpoints/*tmp*")
        )
        stale = {(path, path.stat().st_mtime_ns) for path in folder.glob(pattern)}
        process = start(*training(config, copy, killed, *settings))
        while process.poll() is None and not newly_there(folder.glob(pattern), stale):
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.01 if preparing else rng.choice([0.1, 0.8])))
        process.kill()
        assert process.wait() == -9
    finish(start(*training(config, copy, killed, *settings)))

    assert logged(killed) == logged(whole)
    for which in ("best", "last"):
        chex.assert_trees_all_equal(*(rs_jax.load(run, which).variables for run in (killed, whole)))


def newly_there(paths, stale):
    try:
        return {(path, path.stat().st_mtime_ns) for path in paths} - stale
    except FileNotFoundError:
        return True


@pytest.mark.parametrize("config", MODELS)
def test_eight_devices_and_two_hosts_train_as_one(config, scenes, tmp_path):
    def command(name):
        return training(config, scenes, tmp_path / name, "train.steps=5", "train.batch_size=8")

    finish(start(*command("one")), start(*command("eight"), devices=8))
    address = loopback_address()
    finish(*(start(*command("two"), "--hosts", address, 2, host) for host in (0, 1)))
    for name in ("eight", "two"):
        for ours, theirs in zip(logged(tmp_path / "one"), logged(tmp_path / name), strict=True):
            ours.pop("gradient_norm", None)
            assert ours == pytest.approx({key: theirs[key] for key in ours}, abs=1e-4)
        chex.assert_trees_all_close(
            *(rs_jax.load(tmp_path / run).variables for run in ("one", name)), atol=2e-3
        )
