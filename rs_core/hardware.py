"""The platform that code is being traced for, so that a layer can pick its fastest form there."""

import jax

traced_for = jax.make_user_context(None)
"""`with traced_for("tpu"):` picks another platform's forms. All forms compute the same."""


def platform() -> str:
    """`cpu`, `gpu` or `tpu`."""
    return traced_for.value or jax.default_backend()


def on_cpu() -> bool:
    return platform() == "cpu"
