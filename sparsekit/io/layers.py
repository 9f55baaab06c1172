"""Convert built-in layers to plain values and back, for the ``.npz`` format.

Saved files name these classes, arguments and tensors, so none of the names may ever change.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from sparsekit import nn
from sparsekit.ops.create import seeding
from sparsekit.storage.arrays import Shape, as_shape, require_memory


class Parts(NamedTuple):
    """Everything that a file records of one layer."""

    class_name: str
    arguments: dict[str, Any]  # of the constructor
    attributes: dict[str, Any]  # tensors, sublayers, and whatever else was set on the layer
    parameters: tuple[str, ...]
    buffers: tuple[str, ...]
    training: bool


class Blueprint(NamedTuple):
    """How to rebuild one class of layer, and which tensors to expect of it."""

    cls: type[nn.Layer]
    arguments: tuple[str, ...] = ()
    shapes: Callable[..., dict[str, Shape | int]] = lambda **_: {}  # of its tensors, by arguments
    optional: tuple[str, ...] = ()  # the tensors that may be None
    flags: tuple[str, ...] = ()  # arguments that a file has only if they are true


def _linear_shapes(in_features: int, out_features: int, **_: object) -> dict[str, Shape | int]:
    return {"weight": (in_features, out_features), "bias": out_features}


def _embedding_shapes(
    num_embeddings: int, embedding_dim: int, **_: object
) -> dict[str, Shape | int]:
    return {"weight": (num_embeddings, embedding_dim)}


def _convolution_shapes(
    kernel_size: Shape, in_channels: int, out_channels: int, **_: object
) -> dict[str, Shape | int]:
    return {"weight": (*kernel_size, in_channels, out_channels), "bias": out_channels}


def _norm_shapes(num_features: int, **_: object) -> dict[str, Shape | int]:
    return dict.fromkeys(["weight", "bias", "_mean", "_variance"], num_features)


_WINDOW = ("kernel_size", "stride", "padding")
_CONVOLUTION = ("in_channels", "out_channels", *_WINDOW, "dilation", "data_format")
_TRANSPOSED = (*_CONVOLUTION, "output_padding")
_LOOKUP = ("padding_idx", "max_norm", "norm_type", "sparse", "scale_grad_by_freq")
_EMBEDDING = ("num_embeddings", "embedding_dim", *_LOOKUP, "name")
_NORM = ("num_features", "momentum", "epsilon", "data_format")

# The only classes that a file can have built.
BLUEPRINTS = {
    "Sequential": Blueprint(nn.Sequential),
    "ReLU": Blueprint(nn.ReLU, ("name",)),
    "ReLU6": Blueprint(nn.ReLU6, ("name",)),
    "LeakyReLU": Blueprint(nn.LeakyReLU, ("negative_slope", "name")),
    "Softmax": Blueprint(nn.Softmax, ("axis", "name")),
    "Dropout": Blueprint(nn.Dropout, ("p", "axis", "mode", "name")),
    "Linear": Blueprint(
        nn.Linear,
        ("in_features", "out_features", "name"),
        _linear_shapes,
        ("bias",),
        ("keep_sparse",),
    ),
    "Embedding": Blueprint(nn.Embedding, _EMBEDDING, _embedding_shapes),
    "Conv2D": Blueprint(nn.Conv2D, _CONVOLUTION, _convolution_shapes, ("bias",)),
    "Conv3D": Blueprint(nn.Conv3D, _CONVOLUTION, _convolution_shapes, ("bias",)),
    "Conv2DTranspose": Blueprint(nn.Conv2DTranspose, _TRANSPOSED, _convolution_shapes, ("bias",)),
    "Conv3DTranspose": Blueprint(nn.Conv3DTranspose, _TRANSPOSED, _convolution_shapes, ("bias",)),
    "SubmConv2D": Blueprint(nn.SubmConv2D, _CONVOLUTION, _convolution_shapes, ("bias",)),
    "SubmConv3D": Blueprint(nn.SubmConv3D, _CONVOLUTION, _convolution_shapes, ("bias",)),
    "BatchNorm": Blueprint(
        nn.BatchNorm, (*_NORM, "use_global_stats"), _norm_shapes, ("weight", "bias")
    ),
    "SyncBatchNorm": Blueprint(nn.SyncBatchNorm, _NORM, _norm_shapes, ("weight", "bias")),
    "MaxPool3D": Blueprint(nn.MaxPool3D, (*_WINDOW, "return_mask", "ceil_mode")),
}
_CLASS_NAMES = {blueprint.cls: name for name, blueprint in BLUEPRINTS.items()}
_BOOKKEEPING = ("training", "_parameter_names", "_buffer_names")


def disassemble(layer: nn.Layer) -> Parts:
    """Return the parts of a built-in layer, or raise TypeError for any other class."""
    class_name = _CLASS_NAMES.get(type(layer))
    if class_name is None:
        raise TypeError(
            f"{type(layer).__name__} is not a built-in layer, and a file holds no code; save the "
            "model's state_dict(), and pass what load() returns to set_state_dict()"
        )
    attributes = {name: one for name, one in vars(layer).items() if name not in _BOOKKEEPING}
    arguments = {name: attributes.pop(name) for name in BLUEPRINTS[class_name].arguments}
    arguments |= {
        name: True for name in BLUEPRINTS[class_name].flags if attributes.pop(name, False)
    }
    names = layer._own_parameter_names(), layer._buffer_names
    return Parts(class_name, arguments, attributes, *names, bool(layer.training))


def assemble(parts: Parts) -> nn.Layer:
    """Build a layer from untrusted parts. Its constructor checks the arguments."""
    blueprint = BLUEPRINTS.get(parts.class_name)
    if blueprint is None:
        raise ValueError(f"there is no built-in layer {parts.class_name!r}")
    if set(parts.arguments).difference(blueprint.flags) != set(blueprint.arguments):
        raise ValueError(
            f"{parts.class_name} needs the arguments {[*blueprint.arguments]}, "
            f"not {[*parts.arguments]}"
        )
    _check_tensors(parts, blueprint)
    with seeding.undisturbed():
        layer = blueprint.cls(**parts.arguments)
    for name, value in parts.attributes.items():
        if hasattr(blueprint.cls, name) or name in blueprint.arguments:
            raise ValueError(f"the attribute {name!r} would replace a part of {parts.class_name}")
        setattr(layer, name, value)
    layer._parameter_names, layer._buffer_names = parts.parameters, parts.buffers
    layer.training = parts.training
    return layer


def _check_tensors(parts: Parts, blueprint: Blueprint) -> None:
    """Check that the tensors have the shapes that the arguments imply, and fit in memory.

    This runs before the constructor, which would allocate whatever the arguments say.
    """
    for name, lengths in blueprint.shapes(**parts.arguments).items():
        if name not in parts.attributes:
            raise ValueError(f"{parts.class_name} lacks its {name}")
        shape, tensor = as_shape(lengths), parts.attributes[name]
        is_left_out = tensor is None and name in blueprint.optional
        if not is_left_out and (found := getattr(tensor, "shape", None)) != shape:
            raise ValueError(
                f"the arguments of {parts.class_name} call for a {name} of shape {shape}, "
                f"not {found}"
            )
        require_memory(12 * math.prod(shape), f"the {name} of shape {shape}")  # drawn, then rounded
