"""Process-wide settings that make JAX start and run faster."""

from functools import cache

import jax

from rs_core.files import cache_folder
from rs_jax.allocator import keeps_freed_memory, tidy_after_compiling


@cache
def tune_jax() -> None:
    """Fits JAX to the allocator, and caches compiled programs unless the user already does.

    Call it before JAX first computes, which is when it reads these settings.
    """
    if keeps_freed_memory():
        jax.monitoring.register_event_duration_secs_listener(tidy_after_compiling)
        # Or a step would take its working memory before the last one had given its own back.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
