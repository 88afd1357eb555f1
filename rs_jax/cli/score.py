"""`rs-jax score`: any tool's detections against label files."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rs_jax.cli.options import ReadOption
from rs_jax.cli.reports import (
    APOption,
    JsonOption,
    MoreIoUsOption,
    PlotOption,
    RulesOption,
    show_report,
)


def score(
    detections: Annotated[Path, typer.Argument(help="A folder or zip of Task1_<class>.txt files.")],
    labels: Annotated[Path, typer.Argument(help="Labels in any format; images are not needed.")],
    as_json: JsonOption = False,
    split: Annotated[
        str | None,
        typer.Option(help="A split of the labels, or all. By default, the one with these scenes."),
    ] = None,
    rules: RulesOption = "v1.0",
    ap: APOption = "11-point",
    more_ious: MoreIoUsOption = False,
    plot: PlotOption = None,
    skip_unlabelled: Annotated[
        bool, typer.Option("--skip-unlabelled", help="Leave out scenes that have no labels.")
    ] = False,
    settings: ReadOption = None,
) -> None:
    """Score any tool's DOTA Task1 detections against label files."""
    from input_pipeline.readers import ReadOptions, read_detection, require_usable
    from rs_jax.read_settings import read_settings
    from rs_jax.scoring.options import ScoreOptions
    from rs_jax.scoring.pairing import labels_to_score, paired
    from rs_jax.scoring.plots import check_plot_target
    from rs_jax.scoring.scorer import score_candidates
    from rs_jax.scoring.task1 import read_task1

    if plot:
        check_plot_target(plot)
    read_options = read_settings(ReadOptions, settings or ())
    submission = read_task1(detections)
    dataset = read_detection(labels, read_options)
    # That the folder as a whole has no images is no news here.
    problems = [p for p in dataset.problems if p.fatal or p.file != str(dataset.root)]
    require_usable(replace(dataset, problems=problems))
    truths = labels_to_score(dataset, submission.scene_names, split)
    found = paired(submission, truths, skip_unlabelled)
    show_report(score_candidates(found, truths, ScoreOptions(rules, ap, more_ious)), as_json, plot)
