"""Whole scenes scored by DOTA's rules, on the polygons as they were drawn."""

from rs_jax.scoring.options import ScoreOptions
from rs_jax.scoring.report import Report
from rs_jax.scoring.scorer import score_results

__all__ = ["Report", "ScoreOptions", "score_results"]
