"""The box operations, under their public name. `rs_core.ops` documents them."""

from rs_core.ops import *  # noqa: F403
from rs_core.ops import __all__ as __all__
