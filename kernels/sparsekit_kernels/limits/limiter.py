"""Register the thread team with threadpoolctl, so that ``threadpool_limits`` applies to it."""

import _ctypes
import os

from sparsekit_kernels.limits.threads import LIMIT, MAX_THREADS, default_size

# Importing threadpoolctl sets this, which would silence a check in other libraries' OpenMP.
_was_unset = "KMP_DUPLICATE_LIB_OK" not in os.environ
import threadpoolctl  # noqa: E402

if _was_unset:
    os.environ.pop("KMP_DUPLICATE_LIB_OK", None)

# A pool is found by its shared library. Kernels have none, so one that is loaded stands in: that of
# ctypes, or NumPy's in a Python that has ctypes built in.
_STAND_IN = "_ctypes" if hasattr(_ctypes, "__file__") else "_multiarray_umath"


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """The thread team, in the form in which threadpoolctl controls a library's pool."""

    user_api = internal_api = "sparsekit"
    filename_prefixes = (_STAND_IN,)
    check_symbols = (f"PyInit_{_STAND_IN}",)

    def get_num_threads(self) -> int:
        return LIMIT.size

    def set_num_threads(self, num_threads: int) -> None:
        """Set the team's size; below 1 means the default.

        No count is refused, since an error here would leave the other libraries' pools limited.
        """
        LIMIT.size = min(int(num_threads), MAX_THREADS) if num_threads >= 1 else default_size()

    def get_version(self) -> None:
        """Return None, since the library that threadpoolctl found is not ours."""

    def set_additional_attributes(self) -> None:
        """Do nothing. threadpoolctl 3.2 requires the method."""


def register() -> None:
    threadpoolctl.register(_Controller)
