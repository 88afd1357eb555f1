"""A score, as JSON, as a table and as a plot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rs_jax.scoring.options import ScoreOptions
from s2a_jax import metrics


@dataclass(frozen=True, eq=False)
class Report:
    """How D detections fared in C classes.

    Attributes:
        objects: [C] counts of the objects that the rules count.
        scores: [D].
        labels: [D] indices into `class_names`.
        outcomes: For each IoU threshold, [D] outcomes as `s2a_jax.metrics` names them.
    """

    options: ScoreOptions
    images: int
    class_names: Sequence[str]
    objects: np.ndarray
    scores: np.ndarray = field(repr=False)
    labels: np.ndarray = field(repr=False)
    outcomes: dict[float, np.ndarray] = field(repr=False)

    @cached_property
    def curves(self) -> dict[str, metrics.Curve]:
        """Precision against recall at IoU 0.5, for the classes that have a counted object."""
        curves = metrics.class_curves(self.scores, self.labels, self.outcomes[0.5], self.objects)
        return {self.class_names[label]: curve for label, curve in curves.items()}

    def as_json(self) -> dict[str, Any]:
        """Every figure, as plain Python values. AP, precision and recall are fractions."""
        found = np.bincount(self.labels, minlength=len(self.class_names))
        classes = {
            name: {"objects": int(objects), "detections": int(detections)} | self._reach(name)
            for name, objects, detections in zip(self.class_names, self.objects, found, strict=True)
        }
        return self._average_precisions() | {
            "rule": str(self.options),
            "left_out": [name for name in self.class_names if name not in self.curves],
            "best_f1": _best_f1(self._pooled_curve()),
            "images": self.images,
            "objects": int(self.objects.sum()),
            "detections": len(self.scores),
            "classes": classes,
        }

    def print(self) -> None:
        """Prints a table by class on standard output."""
        from rs_jax.scoring.table import print_table

        print_table(self.as_json())

    def plot(self, path: str | Path) -> None:
        """Draws the precision-recall curves to a .png, .jpg, .svg or .pdf file."""
        from rs_jax.scoring.plots import plot_curves

        plot_curves(self.curves, self.as_json(), Path(path).expanduser())

    def _average_precisions(self) -> dict[str, Any]:
        by_iou = {
            iou: metrics.average_precisions(
                self.scores, self.labels, outcomes, self.objects, kind=self.options.ap
            )[self.objects > 0]
            for iou, outcomes in self.outcomes.items()
        }
        columns = {"AP": by_iou[0.5]}
        if self.options.more_ious:
            columns |= {"AP@0.75": by_iou[0.75], "AP@0.5:0.95": np.mean([*by_iou.values()], axis=0)}
        figures: dict[str, Any] = {}
        for key, values in columns.items():
            figures[f"m{key}"] = float(values.mean())
            figures[key] = dict(zip(self.curves, values.tolist(), strict=True))
        return figures

    def _reach(self, name: str) -> dict[str, Any]:
        if (curve := self.curves.get(name)) is None:
            return {"recall": None, "best_f1": None}
        return {"recall": float(curve.recall.max(initial=0)), "best_f1": _best_f1(curve)}

    def _pooled_curve(self) -> metrics.Curve:
        """Of all scored classes together, since one --min-score serves them all."""
        scored = self.objects[self.labels] > 0
        outcomes = self.outcomes[0.5][scored]
        return metrics.precision_recall(self.scores[scored], outcomes, int(self.objects.sum()))


def _best_f1(curve: metrics.Curve) -> dict[str, float] | None:
    point = metrics.best_f1(curve)
    return None if point is None else point._asdict()
