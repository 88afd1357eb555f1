import logging
from types import SimpleNamespace

import pytest

from rs_jax.cli import PACKAGES, main

TINY_DETECTOR = [
    "model.backbone.width=8",
    "model.channels=16",
    "model.iou_loss_weight=0",
    "train.batch_size=2",
]
TINY_GROUNDER = [
    "model.backbone.width=8",
    "model.width=16",
    "model.decoder_layers=1",
    "model.proposals=true",
    "model.coarse_text=true",
    "data.image_size=64",
    "train.batch_size=2",
]


@pytest.fixture
def cli(capsys):
    """Runs `rs-jax` in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    from input_pipeline.config import GeneratedScenes
    from input_pipeline.generated import write_scenes

    folder = tmp_path_factory.mktemp("generated") / "scenes"
    write_scenes(folder, GeneratedScenes(train=8, val=0, test=2))
    return folder


def briefly_trained(config, settings, scenes, tmp_path_factory):
    import rs_jax

    settings = [f"data.root={scenes}", "train.steps=2", "train.log_every=1", *settings]
    folder = rs_jax.train(config, tmp_path_factory.mktemp("runs") / config, settings)
    return SimpleNamespace(folder=folder, arguments=["--config", config, "--set", *settings])


@pytest.fixture(scope="session")
def detection_run(scenes, tmp_path_factory):
    return briefly_trained("demo_detection", TINY_DETECTOR, scenes, tmp_path_factory)


@pytest.fixture(scope="session")
def grounding_run(scenes, tmp_path_factory):
    return briefly_trained("demo_grounding", TINY_GROUNDER, scenes, tmp_path_factory)


@pytest.fixture(autouse=True)
def loggers_as_found():
    """The command line sends our logs to standard error; other tests read them from `caplog`."""
    yield
    for package in PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [], True
