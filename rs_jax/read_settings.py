"""`--set data.KEY=VALUE` for the commands that read labels without a config."""

from collections.abc import Iterable

from input_pipeline.readers import ReadOptions
from rs_core.errors import UserError


def read_settings[Options: ReadOptions](kind: type[Options], overrides: Iterable[str]) -> Options:
    """The defaults of `kind`, changed by settings such as `data.format=dota`."""
    if not (overrides := list(overrides)):
        return kind()
    from rs_jax.config import parse_overrides, validated  # pydantic is slow to import

    settings = parse_overrides(overrides)
    if others := [key for key in settings if key != "data"]:
        raise UserError(f"Only data.* settings, such as data.format, apply here, not {others[0]}.")
    return validated(kind, settings["data"])
