"""The platform that code is being traced for, so that a layer can pick its fastest form there."""

from functools import cache

import jax

_FRUGAL = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}

traced_for = jax.make_user_context(None)
"""`with traced_for("tpu"):` picks another platform's forms. All forms compute the same."""


def platform() -> str:
    """`cpu`, `gpu` or `tpu`."""
    return traced_for.value or jax.default_backend()


def on_cpu() -> bool:
    return platform() == "cpu"


def has_fused_attention() -> bool:
    """Whether this is an NVIDIA GPU from Ampere on, as cuDNN's attention needs."""
    capability = getattr(jax.local_devices()[0], "compute_capability", "")
    return platform() == "gpu" and capability[:1].isdigit() and float(capability) >= 8


def frugal_compiler_options() -> dict[str, str]:
    """For `jax.jit`. On a CPU, XLA otherwise starts all it can at once, and holds all of it."""
    return _FRUGAL if on_cpu() and _xla_takes_frugal() else {}


@cache
def _xla_takes_frugal() -> bool:
    """XLA does not promise to keep its options from one release to the next."""
    try:
        jax.jit(abs, compiler_options=_FRUGAL).lower(1).compile()
    except jax.errors.JaxRuntimeError:
        return False
    return True
