"""Whether kernels run on a device or on the simulator, and the sizes that follow from it."""

from typing import TYPE_CHECKING

from numba import config

__all__ = ["BLOCK", "SIMULATED", "WARP", "runtime"]

SIMULATED = bool(config.ENABLE_CUDASIM)

# The simulator starts an operating system thread per CUDA thread. Every other size derives from
# these two, so small inputs cross the same thresholds there that large ones cross on a device.
WARP = 4 if SIMULATED else 32
BLOCK = 4 if SIMULATED else 256

if SIMULATED and not TYPE_CHECKING:
    from . import simulator as runtime
else:
    from . import driver as runtime
