"""Which leaves are images, and which of their axes are height and width."""

import math

from tfreinforce.spaces.interface import MASK_KEY
from tfreinforce.spaces.leaves import BoxLeaf, Leaf

MIN_IMAGE_SIDE, MIN_GRID_SIDE = 24, 8


def is_image(leaf: Leaf) -> bool:
    """A Box of 2 to 4 axes with an image's bounds, and too large to be a grid of codes."""
    if not isinstance(leaf, BoxLeaf) or not 2 <= len(leaf.shape) <= 4:
        return False
    tops = (1, 255) if leaf.native.kind == "f" else (255,)
    pixels = (leaf.low == 0).all() and any((leaf.high == top).all() for top in tops)
    return bool(pixels) and min(image_shape(leaf)[:2]) >= MIN_IMAGE_SIDE


def is_grid(leaf: Leaf) -> bool:
    """A board or map with bounds 0 and 1. On two axes, real numbers are more often a table."""
    axes = (3,) if leaf.native.kind == "f" else (2, 3)
    if len(leaf.shape) not in axes or leaf.path[:1] == (MASK_KEY,):
        return False
    planes = (leaf.low == 0).all() and (leaf.high == 1).all()
    return bool(planes) and min(image_shape(leaf)[:2]) >= MIN_GRID_SIDE


def image_shape(leaf: Leaf) -> tuple[int, ...]:
    height, width, *rest = (leaf.shape[axis] for axis in image_axes(leaf.shape))
    return height, width, math.prod(rest)


def image_axes(shape: tuple[int, ...]) -> list[int]:
    """Height and width, then the rest: stacked frames come first, and colours first or last."""
    is_board = len(shape) > 2 and shape[-3] == shape[-2] < MIN_IMAGE_SIDE  # Of however many planes.
    first = len(shape) - (3 if is_board or (len(shape) > 2 and shape[-1] <= shape[-3]) else 2)
    return [first, first + 1, *(axis for axis in range(len(shape)) if not 0 <= axis - first < 2)]
