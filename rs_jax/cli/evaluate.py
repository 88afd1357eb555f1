"""`rs-jax evaluate`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from rs_jax.cli.options import CheckpointOption, RunArgument, SetOption, which_checkpoint
from rs_jax.cli.reports import (
    APOption,
    JsonOption,
    MoreIoUsOption,
    PlotOption,
    RulesOption,
    show_report,
)

log = logging.getLogger(__name__)


def evaluate(
    run: RunArgument,
    data: Annotated[
        Path | None, typer.Option(help="Labelled data; the run's own by default.")
    ] = None,
    split: Annotated[str | None, typer.Option(help="The split to score; val by default.")] = None,
    as_json: JsonOption = False,
    checkpoint: CheckpointOption = "best",
    rules: RulesOption = "v1.0",
    ap: APOption = "11-point",
    more_ious: MoreIoUsOption = False,
    plot: PlotOption = None,
    shuffle_phrases: Annotated[
        bool, typer.Option("--shuffle-phrases", help="Grounding: deal the phrases out at random.")
    ] = False,
    settings: SetOption = None,
) -> None:
    """Score a run on whole images."""
    from rs_jax import evaluation
    from rs_jax.scoring import ScoreOptions
    from rs_jax.scoring.plots import check_plot_target

    if plot:
        check_plot_target(plot)
    scores = evaluation.evaluate(
        run,
        data,
        split,
        checkpoint=which_checkpoint(checkpoint),
        overrides=settings or (),
        options=ScoreOptions(rules, ap, more_ious),
        shuffle_phrases=shuffle_phrases,
    )
    if not isinstance(scores, dict):
        show_report(scores, as_json, plot)
        return
    if plot:
        log.warning(f"{plot} is not drawn: a grounding run has no precision-recall curves.")
    if as_json:
        print(json.dumps(scores))
    else:
        print("\n".join(f"{name:10}{value:.4f}" for name, value in scores.items()))
