import json
import resource
import signal
from contextlib import closing
from dataclasses import replace

import chex
import jax
import jax.flatten_util
import numpy as np
import pytest

from rs_core.errors import UserError
from rs_core.training.checkpoints import Checkpoints
from rs_core.training.config import TrainConfig
from rs_core.training.loop import Trainer
from rs_core.training.optimizer import learning_rate
from rs_core.training.step import TrainStep, initial_state
from rs_jax.schema import load_config
from tests.core.line_fitting import LineTask, line_batch, line_data

CONFIG = TrainConfig(epochs=5, steps=10, batch_size=8, rate=0.05, log_every=1, evaluate_every=5)
KEY = jax.random.key(0)


def train(folder, config=CONFIG, data=None):
    task = LineTask()
    Trainer(task, config, data or line_data(), folder).run(lambda: task.init(KEY))
    return logged(folder)


def logged(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def saved(folder, which="last"):
    with closing(Checkpoints(folder / "checkpoints")) as checkpoints:
        return checkpoints.variables(which, LineTask().init(KEY))


def test_rates_of_the_published_recipe():
    config = load_config("s2anet_r50_dota").train
    steps = np.array([0, 250, 500, 7999, 8000, 11000])
    rates = jax.vmap(lambda step: learning_rate(config, 12000, step))(steps)
    np.testing.assert_allclose(rates, 0.0025 * np.array([1 / 3, 2 / 3, 1, 1, 0.1, 0.01]), rtol=1e-5)
    assert learning_rate(replace(config, batch_size=8), 12000, 600) == pytest.approx(0.01)


def test_sgd_clips_then_decays_then_adds_momentum():
    config = TrainConfig(optimizer="sgd", schedule="drops", rate=0.1, weight_decay=0.3, clip_norm=1)
    task, batch = LineTask(batch_norm=False, noise=0), line_batch(0)
    state = initial_state(task.init(KEY), config)
    weights, unravel = jax.flatten_util.ravel_pytree(state.variables["params"])

    def loss(flat):
        return task.loss(state.variables | {"params": unravel(flat)}, batch, KEY).terms["squares"]

    velocity, update = 0, jax.jit(TrainStep(task, config, 10).__call__)
    for step in range(3):
        gradient = jax.grad(loss)(weights)
        velocity = 0.9 * velocity + gradient / max(1, np.linalg.norm(gradient)) + 0.3 * weights
        weights -= 0.1 * velocity
        state, _ = update(state, batch, step)
    chex.assert_trees_all_close(state.variables["params"], unravel(weights), atol=1e-5)


def test_accumulating_equals_one_large_batch():
    task, config = LineTask(batch_norm=False, noise=0), replace(CONFIG, optimizer="sgd")

    def after_a_step(passes):
        update = TrainStep(task, config, 10).compiled(passes)
        return update(initial_state(task.init(KEY), config), line_batch(0), 0, True)

    chex.assert_trees_all_close(after_a_step(1), after_a_step(4), atol=1e-5)


def test_frozen_parameters_wait_for_the_thaw():
    config = replace(CONFIG, frozen=("body/norm/*",), frozen_at_first=("body/*",))
    state = initial_state(LineTask().init(KEY), config)
    before = state.variables["params"]
    for thawed in (False, True):
        after = TrainStep(LineTask(), config, 10)(state, line_batch(0), 0, thawed)[0].variables[
            "params"
        ]
        chex.assert_trees_all_equal(after["body"]["norm"], before["body"]["norm"])
        assert (after["body"]["kernel"] != before["body"]["kernel"]).all() == thawed
        assert (after["head"]["kernel"] != before["head"]["kernel"]).all()
    with pytest.raises(UserError, match=r"'backbone/\*'.*body/\*, head/\*"):
        initial_state(state.variables, replace(CONFIG, frozen=("backbone/*",)))


@pytest.mark.parametrize(("stop", "optimizer"), [("signal", "adamw"), ("crash", "muon")])
def test_a_stopped_run_ends_as_an_undisturbed_one(tmp_path, stop, optimizer):
    config = replace(CONFIG, checkpoint_every=4, frozen_at_first=("body/*",), thaw_epoch=4)
    config = replace(config, optimizer=optimizer)

    def stopping(step):
        if step == 6 and stop == "crash":
            raise KeyboardInterrupt
        if step == 6:
            signal.raise_signal(signal.SIGTERM)
        return line_batch(step)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "stopped", config, line_data(stopping))
    assert (tmp_path / "stopped/checkpoints/7").exists() == (stop == "signal")
    assert train(tmp_path / "stopped", config) == train(tmp_path / "whole", config)
    for which in ("best", "last"):
        chex.assert_trees_all_equal(
            saved(tmp_path / "stopped", which), saved(tmp_path / "whole", which)
        )


def test_a_run_learns_logs_and_extends(tmp_path):
    train(tmp_path)
    lines = train(tmp_path, replace(CONFIG, steps=30))
    losses = {line["step"]: line["loss"] for line in lines if line["split"] == "train"}
    assert list(losses) == list(range(1, 31))
    assert losses[30] < losses[1] / 3
    assert {line["examples"] for line in lines if line["split"] == "val"} == {3}
    assert list(tmp_path.glob("tensorboard/events.*"))


def test_the_best_checkpoint_outlives_newer_ones(tmp_path):
    with closing(Checkpoints(tmp_path, writing=True)) as checkpoints:
        for step, score in enumerate([0.1, 0.9, None, 0.5, None, 0.2]):
            checkpoints.save(step, {"variables": {"w": jax.numpy.full(1, step)}}, score)
    with closing(Checkpoints(tmp_path)) as checkpoints:
        assert checkpoints.steps == [1, 4, 5]
        assert checkpoints.variables("best", {"w": jax.numpy.zeros(1, int)})["w"] == 1
        with pytest.raises(UserError, match="does not fit"):
            checkpoints.variables("last", {"w": jax.numpy.zeros(2, int)})


def test_non_finite_steps_change_nothing_and_many_stop_the_run(tmp_path):
    def spoiled(step):
        return line_batch(step) | ({"y": np.full(8, np.nan, np.float32)} if step >= 5 else {})

    with pytest.raises(UserError, match="diverged"):
        train(tmp_path / "spoiled", replace(CONFIG, steps=40, schedule="drops"), line_data(spoiled))
    train(tmp_path / "good", replace(CONFIG, steps=5, schedule="drops"))
    chex.assert_trees_all_equal(saved(tmp_path / "spoiled"), saved(tmp_path / "good"))
    assert [line["step"] for line in logged(tmp_path / "spoiled") if line.get("skipped")] == [
        *range(6, 26)
    ]


@pytest.mark.parametrize("harm", ["emptied", "halved", "gone"])
def test_a_damaged_newest_checkpoint_is_moved_aside_and_redone(tmp_path, caplog, harm):
    lines, weights = train(tmp_path), saved(tmp_path)
    for file in [path for path in (tmp_path / "checkpoints/10").rglob("*") if path.is_file()]:
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2 if harm == "halved" else 0])
        if harm == "gone":
            file.unlink()
    assert train(tmp_path) == lines
    chex.assert_trees_all_equal(saved(tmp_path), weights)
    assert "Checkpoint 10 is damaged" in caplog.text
    assert len(list(tmp_path.glob("damaged/10-*"))) == 1


def test_a_save_that_finds_no_room_loses_nothing_older(tmp_path):
    weights = {"w": jax.random.normal(KEY, (100_000,))}
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(Checkpoints(tmp_path, writing=True)) as checkpoints:
        for step in (1, 2):
            checkpoints.save(step, {"variables": weights})
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
        try:
            with pytest.raises(UserError, match="Could not save step 3"):
                checkpoints.save(3, {"variables": weights})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    with closing(Checkpoints(tmp_path, writing=True)) as checkpoints:
        assert checkpoints.steps == [1, 2]
        chex.assert_trees_all_equal(checkpoints.variables(1, weights), weights)
        checkpoints.save(3, {"variables": weights})


def test_a_step_is_compiled_once(tmp_path, caplog):
    with jax.log_compiles():
        train(tmp_path)
    assert caplog.text.count("Compiling jit(__call__)") == 1
