"""PyTorch's hooks on the submodules of a `torch_module`.

Our layer calls its sublayers directly, so PyTorch runs none of their hooks. We run those that only
compute a weight, and refuse the others.
"""

import torch
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

_WEIGHT_HOOKS = BasePruningMethod, SpectralNorm, WeightNorm


def require_no_other_hooks(part: torch.nn.Module, name: str) -> None:
    """Raise RuntimeError if the part has a hook that needs its inputs, outputs or gradients."""
    has_others = not all(isinstance(one, _WEIGHT_HOOKS) for one in part._forward_pre_hooks.values())
    if has_others or part._forward_hooks or part._backward_hooks or part._backward_pre_hooks:
        raise RuntimeError(
            f"torch_module: the hook on {name!r} cannot run, since sparsekit calls that sublayer; "
            "remove the hook, and put it on the whole module, or on a torch_module of the sublayer"
        )


def compute_weights(part: torch.nn.Module) -> None:
    """Bring the part's pruned and normalised weights up to date, as calling it would."""
    for hook in part._forward_pre_hooks.values():
        if isinstance(hook, _WEIGHT_HOOKS):
            hook(part, ())


def peek_at_weight(part: torch.nn.Module, name: str) -> torch.Tensor | None:
    """Compute a pruned, normalised or parametrised weight, and leave the part as it was."""
    attributes, modes = vars(part).copy(), [(one, one.training) for one in part.modules()]
    try:
        for module, _ in modes:
            module.training = False  # or `spectral_norm` would take a step
        with torch.no_grad():
            compute_weights(part)
            return getattr(part, name, None)
    finally:
        vars(part).update(attributes)
        for module, mode in modes:
            module.training = mode
