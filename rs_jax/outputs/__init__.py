"""Results as files. The ending picks the format, and each file is written whole or not at all."""

from rs_jax.outputs.json_file import as_json
from rs_jax.outputs.saving import check_source, check_target, save

__all__ = ["as_json", "check_source", "check_target", "save"]
