"""All that the trainer knows of a model."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

from jax import Array

from rs_core.weights.porting import Variables

type Batch = Mapping[str, Any]
"""Arrays whose first axis is the example. In evaluation, `present` marks all but the padding."""


class Loss(NamedTuple):
    """Named scalars whose sum is minimised, and BatchNorm's statistics after the pass."""

    terms: dict[str, Array]
    batch_stats: Any


class Task(Protocol):
    score_name: ClassVar[str]
    """The metric that picks the best checkpoint; higher is better."""

    def init(self, key: Array) -> Variables:
        """Random `params`, and `batch_stats`."""

    def loss(self, variables: Variables, batch: Batch, key: Array) -> Loss:
        """Pure and jittable. Every random draw, augmentation too, comes from `key`."""

    def predict(self, variables: Variables, batch: Batch) -> Any:
        """Pure and jittable: arrays whose first axis is the example."""

    def metrics(self, examples: Iterable[tuple[Batch, Any]]) -> dict[str, float]:
        """Scores single examples, each with its prediction, as NumPy arrays on the host."""
