"""`rs-jax configs`."""

from typing import Annotated

import typer


def configs(
    name: Annotated[
        str | None, typer.Argument(help="A config to print with every setting.")
    ] = None,
) -> None:
    """List the shipped configs, or print one in full."""
    from rs_jax.config import as_yaml, shipped_configs

    if name:
        from rs_jax.schema import load_config

        print(as_yaml(load_config(name)), end="")
        return
    for shipped, path in shipped_configs().items():
        summary = path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        print(f"{shipped:20}{summary}")
