"""Process-wide settings that make JAX start and run faster."""

from functools import cache

import jax

from rs_core.files import cache_folder
from rs_jax.allocator import tidy_after_compiling


@cache
def tune_jax() -> None:
    """Keeps compiled programs between processes, unless the user has set a place for them."""
    jax.monitoring.register_event_duration_secs_listener(tidy_after_compiling)
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
