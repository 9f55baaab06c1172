"""The ops that take a tensor first, as methods and operators. ``methods.pyi`` lists them."""

import sparsekit.tensor.all_ops  # noqa: F401
from sparsekit.tensor.binding import with_methods


@with_methods
class TensorMethods:
    """The methods of every tensor."""

    __slots__ = ()
    __hash__ = None  # since == compares element by element


@with_methods
class SparseMethods:
    """The methods that only sparse tensors have."""

    __slots__ = ()


@with_methods
class DenseMethods:
    """The methods that only dense tensors have, such as those that write in place."""

    __slots__ = ()
