"""Making glibc keep a step's working memory for the next step, and keep it only once.

By default it hands large buffers back, and faulting them in again can double a step's time.
"""

import ctypes
import os
import sys
from importlib.util import find_spec

# The caches of small blocks would pin a scrap to each end of a large one, and stop its reuse.
_TUNABLES = f"mmap_max=0 trim_threshold={2**36} arena_max=1 tcache_count=0 mxfast=0 hugetlb=1"
ALLOCATOR_SETTINGS = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{x}" for x in _TUNABLES.split())}
_SPARE = 2**29  # bytes
_ACCELERATORS = "jax_plugins", "libtpu"


def keeps_freed_memory() -> bool:
    return ALLOCATOR_SETTINGS.items() <= os.environ.items()


def keep_freed_memory() -> None:
    """Starts this program over, since glibc reads its settings only then. The user's own win."""
    on_glibc = "CS_GNU_LIBC_VERSION" in getattr(os, "confstr_names", ())
    # An accelerator's buffers are not malloc's, and its host's many threads need those caches.
    on_cpu = os.environ.get("JAX_PLATFORMS") == "cpu" or not any(map(find_spec, _ACCELERATORS))
    # Under a notebook's %run, or a debugger, the program that would start over is not ours.
    ours = sys.orig_argv[1:2] == sys.argv[:1]
    if on_glibc and on_cpu and ours and "GLIBC_TUNABLES" not in os.environ:
        arguments = [sys.executable, *sys.orig_argv[1:]]
        os.execve(sys.executable, arguments, os.environ | ALLOCATOR_SETTINGS)


def tidy_after_compiling(event: str, duration_secs: float, **_: object) -> None:
    """A listener for `jax.monitoring`. It returns the compiler's leftovers, and leaves a gap.

    Small buffers then go in the gap. Without it one lands in the freed working memory, the next
    step's no longer fits there, and the heap grows by as much again.
    """
    if not (event.endswith("/backend_compile_duration") and duration_secs > 0.5):
        return
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    libc.malloc_trim(0)
    gap, fence = (ctypes.c_void_p(libc.malloc(_SPARE)) for _ in range(2))
    libc.realloc(fence, 1)
    libc.free(gap)
