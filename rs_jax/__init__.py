"""Oriented object detection and visual grounding in radar and aerial images.

model = rs_jax.load("runs/ships")
model.predict("scene.tif").save("ships.geojson")
"""

from rs_core.errors import UserError
from rs_core.lazy import lazy_exports

_HOMES = {
    "Area": "area",
    "Detections": "results",
    "Detector": "detector",
    "Grounder": "grounder",
    "Groundings": "results",
    "convert": "conversion",
    "evaluate": "evaluation",
    "export": "exporting",
    "load": "loading",
    "make_phrases": "phrase_making",
    "ops": "ops",
    "train": "training",
}
__all__ = ["UserError", *_HOMES]
__getattr__ = lazy_exports(__name__, _HOMES)
