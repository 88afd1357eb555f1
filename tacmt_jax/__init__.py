"""TACMT (Li et al., 2025): an image and a phrase go in, and the box meant comes out."""

from rs_core.lazy import lazy_exports

_HOMES = {"TACMT": "model", "TACMTConfig": "config", "grounding_loss": "loss"}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
