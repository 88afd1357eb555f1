"""Oriented object detection and visual grounding in radar and aerial images."""
