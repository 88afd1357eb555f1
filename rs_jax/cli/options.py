"""Arguments that several commands take."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rs_core.errors import UserError

if TYPE_CHECKING:
    from rs_core.training.checkpoints import Which

RunArgument = Annotated[Path, typer.Argument(help="A run folder.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeat for more."),
]
ReadOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="data.KEY=VALUE", help="How to read the labels, as in a config."),
]
CheckpointOption = Annotated[str, typer.Option("--checkpoint", help="best, last, or a step.")]


def with_set_repeated(arguments: Iterable[str]) -> list[str]:
    """`--set a=1 b=2` as `--set a=1 --set b=2`. A file with such a name stays a file."""
    spelt: list[str] = []
    for argument in arguments:
        after_setting = spelt[-2:-1] == ["--set"] or "".join(spelt[-1:]).startswith("--set=")
        if after_setting and re.match(r"[\w.]+=", argument) and not os.path.exists(argument):  # noqa: PTH110
            spelt.append("--set")
        spelt.append(argument)
    return spelt


def which_checkpoint(text: str) -> "Which":
    if text.isdecimal():
        return int(text)
    if text not in ("best", "last"):
        raise UserError(f"--checkpoint takes best, last or a step, not '{text}'.")
    return "best" if text == "best" else "last"
