"""Training a config in a run folder."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import jax

from rs_core.training import hosts
from rs_core.training.loop import Trainer
from rs_core.weights.porting import Variables
from rs_jax.fine_tuning import started_from
from rs_jax.resuming import (
    continuing,
    require_same_config,
    require_same_data,
    sole_writer,
    started_run,
)
from rs_jax.runs import Run, open_run
from rs_jax.runtime import tune_jax
from rs_jax.samples import sample_writer
from rs_jax.schema import DetectionConfig, load_config, with_absolute_paths

log = logging.getLogger(__name__)


def train(
    config: str | Path, workdir: str | Path | None = None, overrides: Iterable[str] = ()
) -> Path:
    """Trains, or resumes, and returns the run folder.

    On several hosts, call `jax.distributed.initialize` first, and then this on each.

    Args:
        config: A YAML file, or the name of a shipped config.
        workdir: `runs/<the config's name>` if not given.
        overrides: Such as `["data.root=ships", "train.steps=500"]`.
    """
    tune_jax()
    hosts.wait_for_all("joined")  # now, since their first meeting has a short time limit
    folder = Path(workdir).expanduser() if workdir else Path("runs", Path(config).stem)
    settings = with_absolute_paths(load_config(config, overrides))
    if resumed := started_run(folder):
        settings = continuing(resumed, settings)

    # TensorFlow takes seconds to import, so mistakes in the settings are reported first.
    from rs_jax.preparation import prepare_detection, prepare_grounding

    if isinstance(settings, DetectionConfig):
        ready = prepare_detection(settings)
    else:
        ready = prepare_grounding(settings, resumed)
    settings = ready.config
    run = Run(folder, settings, ready.manifest)

    def first_variables() -> Variables:
        # XLA's own generator compiles several times faster than JAX's default one.
        variables = jax.jit(ready.task.init)(jax.random.key(settings.train.seed, impl="unsafe_rbg"))
        if settings.start_from and open_run(settings.start_from).config.task == settings.task:
            return started_from(settings.start_from, run, variables)
        variables = ready.task.with_pretrained(variables)
        # The other task's run gives only its backbone, so the rest needs its pretrained weights.
        return (
            started_from(settings.start_from, run, variables) if settings.start_from else variables
        )

    def write_settings() -> None:
        hosts.wait_for_all("run checked")
        if hosts.is_leader():
            run.write()
            if ready.text:
                ready.text.write(run.text_folder)
        hosts.wait_for_all("run written")

    with sole_writer(folder) if hosts.is_leader() else nullcontext():
        if resumed := started_run(folder):  # again, now that nothing else can write it
            require_same_config(resumed, settings)
            require_same_data(resumed, ready.manifest)
        data = ready.batches(settings.train)
        trainer = Trainer(ready.task, settings.train, data, folder, sample_writer(run, ready.text))
        trainer.run(first_variables, write_settings)
    log.info(f"The run is in {folder}.")
    return folder
