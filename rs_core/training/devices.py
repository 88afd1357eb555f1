"""How a batch is laid out over the devices."""

import logging
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from rs_core.errors import UserError
from rs_core.hardware import on_cpu
from rs_core.training.config import TrainConfig
from rs_core.training.task import Batch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """Data parallelism: every device holds the model, and a step is `passes` passes over them."""

    mesh: Mesh
    passes: int

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def by_example(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec("data"))

    def spread(self, batch: Batch) -> Batch:
        """Sends this host's rows of a batch to its devices, as part of the global batch."""
        return jax.make_array_from_process_local_data(self.by_example, batch)


def lay_out(config: TrainConfig) -> Layout:
    """Uses as many devices as share the batch evenly, in as few passes as fit on them."""
    available = jax.device_count()
    count = _largest_divisor(config.batch_size, available)
    if count < available and jax.process_count() > 1:
        raise UserError(
            f"The hosts have {available} devices, which cannot share a batch of "
            f"{config.batch_size}. Set train.batch_size to a multiple of {available}."
        )
    if count < available:
        log.warning(
            f"A batch of {config.batch_size} uses {count} of {available} devices. "
            f"Set train.batch_size to a multiple of {available} to use them all."
        )
    share = config.batch_size // count
    # Host by host, so that each host's rows of a batch lie together.
    devices = sorted(jax.devices(), key=lambda device: device.process_index)[:count]
    mesh = Mesh(devices, ("data",), (AxisType.Auto,))
    return Layout(mesh, share // _largest_divisor(share, config.device_batch or share))


def compute_dtype(precision: str) -> DTypeLike:
    """The type that `train.precision` stands for on this machine."""
    if precision == "auto":
        precision = "float32" if on_cpu() else "bfloat16"
    return jnp.dtype(precision)


def _largest_divisor(number: int, most: int) -> int:
    return max(d for d in range(1, most + 1) if number % d == 0)
