"""Training on several hosts at once. With one host, all of this does nothing."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from rs_core.errors import UserError


def join(address: str, count: int, index: int) -> None:
    """Waits for all `count` hosts. Host 0 listens at `address` alone, not on every interface."""
    if not (address.rpartition(":")[2].isdecimal() and 0 <= index < count):
        raise UserError("--hosts takes ADDRESS:PORT, a count, and an index from 0 to below that.")
    _initialize(
        address,
        count,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )


def join_cluster() -> None:
    try:
        _initialize()
    except ValueError as error:
        raise UserError(f"No cluster was found ({error}) Name the hosts with --hosts.") from error


def _initialize(*arguments: Any, **options: Any) -> None:
    # That service would swallow a SIGTERM sent before the trainer starts to listen for it.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(*arguments, **options)


def is_leader() -> bool:
    """Whether this is the one host that writes a run's logs and settings."""
    return jax.process_index() == 0


def own_rows(batch_size: int) -> slice:
    """The part of each global batch that this host reads."""
    share = batch_size // jax.process_count()
    return slice(jax.process_index() * share, (jax.process_index() + 1) * share)


def wait_for_all(name: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(name)


def on_any_host(flag: bool) -> bool:
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def gathered(tree: Any) -> Any:
    """Arrays that are spread over the hosts, whole and as NumPy on each."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)
