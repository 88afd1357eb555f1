"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import logging
import sys
from collections.abc import Sequence

import typer

from rs_core.errors import UserError
from rs_jax.allocator import keep_freed_memory
from rs_jax.cli.configs import configs
from rs_jax.cli.convert import convert
from rs_jax.cli.evaluate import evaluate
from rs_jax.cli.export import export
from rs_jax.cli.generate import generate
from rs_jax.cli.inspect import inspect
from rs_jax.cli.options import with_set_repeated
from rs_jax.cli.phrases import phrases
from rs_jax.cli.predict import predict
from rs_jax.cli.score import score
from rs_jax.cli.train import train

PACKAGES = ("rs_jax", "tacmt_jax", "s2a_jax", "input_pipeline", "rs_core")


class _StandardError(logging.Handler):
    """Looks the stream up each time, since a progress bar swaps it to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def _tune_process() -> None:
    if sys.argv[1:2] in (["train"], ["evaluate"], ["predict"]):
        keep_freed_memory()
    # Sweeping the libraries' objects, as they load and at exit, is a tenth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs a command and exits. A user's mistake is one message and status 2."""
    if arguments is None:
        _tune_process()
        arguments = sys.argv[1:]
    app = typer.Typer(
        help="Find things in radar and aerial images.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for_data = (inspect, score, phrases, generate)
    for command in (train, evaluate, predict, convert, export, *for_data, configs):
        app.command()(command)
    for package in PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_StandardError()], False
        logger.setLevel(logging.INFO)
    try:
        app(with_set_repeated(arguments), prog_name="rs-jax")
    except (UserError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
