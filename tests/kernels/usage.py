"""Seeing which kernels run."""

import contextlib
from unittest import mock

from sparsekit_kernels.runtime import Kernel


@contextlib.contextmanager
def kernels_in_use():
    """A set, which gains the code of each kernel that is looked up inside the block."""

    def noting(original):
        def note(kernel, *args):
            used.add(kernel.function.__code__)
            return original(kernel, *args)

        return note

    used = set()
    spies = {name: noting(getattr(Kernel, name)) for name in ("__call__", "specialised", "task")}
    # Without its table of prepared launches, a kernel is asked for its task every time.
    spies["tasks"] = property(lambda _: {}, lambda kernel, table: vars(kernel).update(tasks=table))
    with mock.patch.multiple(Kernel, create=True, **spies):
        yield used
