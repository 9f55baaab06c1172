"""Masks of products: operands whose nonzero cells select cells of the result."""

from sparsekit.dispatch.operands import not_a_mask
from sparsekit.storage.align import values_at
from sparsekit.storage.arrays import Shape, broadcasts_to, padded
from sparsekit.storage.pattern import Pattern
from sparsekit.storage.rearrange import broadcast
from sparsekit.storage.sparse import Data, Sparse


def require_mask(name: str, mask: Data, shape: Shape) -> None:
    """Raise unless ``mask`` can mark the cells of a product of this shape."""
    is_dense_integers = not isinstance(mask, Sparse) and mask.dtype.kind in "iu"
    if is_dense_integers and mask.shape[-1:] != shape[-1:]:  # such as the numbers of some columns
        raise not_a_mask(name)
    if not broadcasts_to(mask.shape, shape):
        raise ValueError(
            f"{name} has shape {mask.shape}, which does not broadcast to the product's, {shape}"
        )


def restricted(a: Sparse, b: Sparse, mask: Data, allows_zero: bool) -> tuple[Sparse, Sparse] | None:
    """Apply a mask of whole rows or whole columns to the flat factors, by dropping entries.

    Return None for any other mask. With ``allows_zero``, the mask's zero cells are the ones kept.
    """
    *_, height, width = padded(mask.shape, 2)

    def allowed(x: Sparse) -> Sparse:
        return x.keeping(values_at(mask, x).astype(bool) != allows_zero)

    if height == 1 and broadcasts_to(mask.shape, b.shape):
        return a, allowed(b)
    if width == 1 and a.ndim > 1 and broadcasts_to(mask.shape, a.shape):
        return allowed(a), b
    return None


def marked_cells(mask: Sparse, shape: Shape) -> Pattern:
    """Return the mask's nonzero cells, or its zero ones if its fill is nonzero, in ``shape``."""
    mask = mask.flat
    pattern = mask.keeping(mask.values.astype(bool) != bool(mask.fill)).pattern
    return pattern if mask.shape == shape else broadcast(pattern, shape).pattern
