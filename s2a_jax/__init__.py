"""HQ-S2ANet (Hong et al., 2023), an oriented object detector built on S2ANet (Han et al., 2021)."""

from rs_core.lazy import lazy_exports

_HOMES = {
    "S2ANet": "model",
    "S2ANetConfig": "config",
    "decode_detections": "decode",
    "detection_loss": "loss",
    "max_iou_hq_assign": "assign",
}
__all__ = list(_HOMES)
__getattr__ = lazy_exports(__name__, _HOMES)
