"""Optional dependencies, each imported only by the functions that need it."""

import importlib
from types import ModuleType

# What to ask pip for, where that is not the name of the top-level module.
_DISTRIBUTIONS = {"dask": '"dask[array]"'}


def require(module: str, purpose: str) -> ModuleType:
    """Import ``module``, or raise an ImportError that says what ``purpose`` needs installed."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError as error:
        distribution = _DISTRIBUTIONS.get(package, package)
        raise ImportError(
            f"{purpose} needs {package}: pip install {distribution}", name=package
        ) from error
