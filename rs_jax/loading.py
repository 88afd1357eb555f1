"""Opening a run for prediction."""

from collections.abc import Iterable
from pathlib import Path

from rs_core.training.checkpoints import Which
from rs_jax.detector import Detector
from rs_jax.grounder import Grounder
from rs_jax.runs import open_run
from rs_jax.runtime import tune_jax
from rs_jax.schema import DetectionConfig


def load(
    run: str | Path, checkpoint: Which = "best", overrides: Iterable[str] = ()
) -> Detector | Grounder:
    """Restores a run's model. It needs neither the network nor the training data.

    Args:
        checkpoint: `best` by validation score, `last`, or a step.
        overrides: Settings to change for now, such as `["data.radiometry.bands=[4,3,2]"]`.
    """
    opened = open_run(run, overrides)
    tune_jax()
    if isinstance(opened.config, DetectionConfig):
        return Detector(opened, opened.config, checkpoint)
    return Grounder(opened, opened.config, checkpoint)
