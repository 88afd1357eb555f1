"""Arguments that several commands take."""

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


def which_checkpoint(text: str) -> "Which":
    if text.isdecimal():
        return int(text)
    if text not in ("best", "last"):
        raise UserError(f"--checkpoint takes best, last or a step, not '{text}'.")
    return "best" if text == "best" else "last"
