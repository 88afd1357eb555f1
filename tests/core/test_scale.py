import shutil
from dataclasses import replace

import chex
import pytest

from tests.core.test_trainer import CONFIG, logged, saved, train
from tests.processes import finish, loopback_address, start

SCRIPT = """
import pathlib, sys
from rs_core.training.hosts import join
if sys.argv[2:]:
    join(sys.argv[2], 2, int(sys.argv[3]))
from tests.core.test_trainer import train
train(pathlib.Path(sys.argv[1]))
"""


def on_eight_devices(folder):
    finish(start("-c", SCRIPT, folder, devices=8))


def on_two_hosts(folder):
    address = loopback_address()
    finish(*(start("-c", SCRIPT, folder, address, host, devices=2) for host in (0, 1)))


@pytest.mark.parametrize("at_scale", [on_eight_devices, on_two_hosts])
def test_many_devices_take_over_from_one_and_hand_back(tmp_path, at_scale):
    one, many = tmp_path / "one", tmp_path / "many"
    train(one, replace(CONFIG, steps=2))
    shutil.copytree(one, many)
    at_scale(many)
    for ours, theirs in zip(train(one), logged(many), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-4)
    chex.assert_trees_all_close(saved(many), saved(one), atol=1e-3)
