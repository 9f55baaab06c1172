"""The stub of ``sparsekit/tensor/methods.py``, which makes ops into methods and operators."""

import importlib

from tools.generate import stubs
from tools.generate.declarations import Op


def files(ops: list[Op]) -> dict[str, str]:
    """Return the text of the stub, by path."""
    binding = importlib.import_module("sparsekit.tensor.binding")
    classes = dict.fromkeys(["TensorMethods", "SparseMethods", "DenseMethods"], "")
    bound = []
    for op in ops:
        for owner, (name, *aliases), adapt in binding.methods_of(op.function):
            if adapt is binding.in_place:
                typed = stubs.in_place(op)
            elif adapt is binding.augmented:
                typed = f"    def {name}(self, other: TensorLike, /) -> Self: ...\n"
            elif name == op.name:
                typed = stubs.method(op)
            else:
                typed = stubs.operator(op, name, adapt is binding.reflected)
            classes[owner] += typed + "".join(f"    {one} = {name}\n" for one in aliases)
            bound.append(op)
    stub = stubs.PREAMBLE + stubs.imports(bound) + stubs.CLASSES + stubs.VARIABLES
    stub += "".join(f"\nclass {name}:\n{members}" for name, members in classes.items())
    return {"sparsekit/tensor/methods.pyi": stub}
