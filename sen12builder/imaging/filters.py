"""Small operations on images, each a few passes of NumPy."""

import numpy as np

from sen12builder.bands import Array


def shrink(image: Array, factor: int) -> Array:
    """float32 means of the non-zero pixels in blocks of `factor`, over the last two axes."""
    if factor == 1:
        return image.astype(np.float32)
    odd = [(0, 0)] * (image.ndim - 2) + [(0, -side % factor) for side in image.shape[-2:]]
    image = np.pad(image, odd, "edge") if any(after for _, after in odd) else image
    total = _block_sums(image, factor)
    total /= factor**2 if image.all() else np.maximum(_block_sums(image != 0, factor), 1)
    return total


def _block_sums(image: Array, factor: int) -> Array:
    rows = image[..., ::factor, :].astype(np.float32)
    for first in range(1, factor):
        rows += image[..., first::factor, :]
    return np.asarray(sum((rows[..., first::factor] for first in range(1, factor)), rows[..., ::factor]))


def enlarge(image: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Repeat each pixel, and cut the result to `shape`."""
    return image.repeat(factor, -1).repeat(factor, -2)[..., : shape[-2], : shape[-1]]


def without_gaps(image: Array, valid: Array) -> Array:
    """Mirror the image over the edge of its data, because a detector takes black for shadow."""
    if valid.all() or not valid.any():
        return image
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~valid, return_distances=False, return_indices=True)
    mirrored = (2 * nearest - np.indices(valid.shape)).clip(0, np.array(valid.shape)[:, None, None] - 1)
    rows, columns = np.where(valid[tuple(mirrored)], mirrored, nearest)
    return np.asarray(image[:, rows, columns])


def box_mean(image: Array, radius: int) -> Array:
    """The float32 mean over squares of `2 * radius + 1`, with the image mirrored at its edges."""
    side = 2 * radius + 1
    total = np.pad(image.astype(np.float32, copy=False), radius, "symmetric")
    for _ in range(2):
        # Sums of shifted copies, by doubling: unlike a running sum, they do not depend on where an image starts.
        length, width, taken, result = len(total) - 2 * radius, 1, 0, None
        while width <= side:
            if side & width:
                part = total[taken : taken + length]
                result, taken = part if result is None else result + part, taken + width
            if 2 * width <= side:
                total = total[:-width] + total[width:]
            width *= 2
        assert result is not None
        total = result.T
    return np.asarray(total / side**2)


def ramp(values: Array, zero: float, one: float) -> Array:
    """0 up to `zero`, 1 from `one`, and a straight line between. `one` may be the smaller."""
    return np.asarray(((values - zero) / (one - zero)).clip(0, 1))
