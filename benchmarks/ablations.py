"""What each part of a model is worth: trains every row of an ablation and prints its table.

Rows take the same steps on the same data, and are scored on a fifth of `train` that is held out.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

_TRAIN = Path(__file__).parents[1] / "train.py"
_UNTRAINED_SELECTION = ["model.selection_loss=false", "model.proposals=false"]


@dataclass(frozen=True)
class Ablation:
    """`rows` holds each row's overrides of `config`. The last is also run with other seeds."""

    config: str
    steps: int
    scores: tuple[str, ...]
    rows: dict[str, list[str]]


ABLATIONS = {
    "detection": Ablation(
        "hq_s2anet_r18_cpu",
        steps=500,
        scores=("mAP", "all-point mAP"),
        rows={
            "S2ANet": ["model.hqfpn=false", "model.max_iou_hq=false", "model.sea=false"],
            "+HQFPN": ["model.max_iou_hq=false", "model.sea=false"],
            "+MaxIoU-HQ": ["model.sea=false"],
            "+SEA": [],
        },
    ),
    "grounding": Ablation(
        "tacmt_r18_cpu",
        steps=600,
        scores=("acc@0.5", "mean_iou"),
        rows={
            "released": ["model.variant=released", *_UNTRAINED_SELECTION],
            "paper": _UNTRAINED_SELECTION,
            "+selection loss": ["model.proposals=false"],
            "+proposals": [],
        },
    ),
}


def main(
    task: Literal["detection", "grounding"],
    data: Annotated[Path, typer.Argument(help="Labelled images, or phrases.")],
    out: Annotated[Path, typer.Argument(help="For the runs. Finished ones are not made again.")],
    seeds: Annotated[int, typer.Option(min=1, help="How many the last row is run with.")] = 2,
    steps: Annotated[int | None, typer.Option(min=1, help="Of each run.")] = None,
) -> None:
    """Train each row of an ablation, and print a Markdown table of validation scores."""
    ablation = ABLATIONS[task]
    steps = steps or ablation.steps
    names = list(ablation.rows)
    runs = [(name, 0) for name in names] + [(names[-1], seed) for seed in range(1, seeds)]
    columns = "row", "seed", *ablation.scores, "minutes"
    table = [f"| {' | '.join(columns)} |", f"{'|---' * len(columns)}|"]
    for name, seed in runs:
        folder = out / f"{task}_{steps}_steps_row{names.index(name) + 1}_seed{seed}"
        common = [f"data.root={data}", "data.validation_share=0.2"]
        length = [f"train.steps={steps}", f"train.evaluate_every={steps}", f"train.seed={seed}"]
        minutes = _train(ablation.config, folder, [*common, *length, *ablation.rows[name]])
        last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
        scores = " | ".join(f"{last[score]:.3f}" for score in ablation.scores)
        table.append(f"| {name} | {seed} | {scores} | {minutes:.0f} |")
    print("\n".join(table))


def _train(config: str, folder: Path, overrides: list[str]) -> float:
    """The minutes taken by the command that finished this run."""
    record = folder / "minutes.txt"
    if not record.exists():
        start = time.monotonic()
        command = [sys.executable, str(_TRAIN), "--config", config, "--workdir", str(folder)]
        if status := subprocess.run([*command, "--set", *overrides], stdout=sys.stderr).returncode:
            raise typer.Exit(status)
        record.write_text(str((time.monotonic() - start) / 60))
    return float(record.read_text())


if __name__ == "__main__":
    typer.run(main)
