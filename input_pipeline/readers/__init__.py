"""Reads a folder of labels as it is, in any of the formats that docs/data.md lists."""

from input_pipeline.readers.discovery import read_dataset, read_detection, read_grounding
from input_pipeline.readers.options import ReadOptions
from input_pipeline.readers.problems import require_usable

__all__ = ["ReadOptions", "read_dataset", "read_detection", "read_grounding", "require_usable"]
