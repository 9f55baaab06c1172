"""How much a call allocates."""

import tracemalloc


def peak_bytes(call):
    """The most memory that ``call`` holds at once. Compile its kernels beforehand."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
