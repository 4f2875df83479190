"""Small operations on images, each a few passes of NumPy."""

import numpy as np

from sen12builder.bands import Array


def shrink(image: Array, factor: int) -> Array:
    """float32 means of the non-zero pixels in blocks of `factor`, over the last two axes."""
    if factor == 1:
        return image.astype(np.float32)
    total = block_sums(image, factor)
    if image.all():
        total /= factor**2
    else:
        counts = block_sums(image != 0, factor)
        total /= np.maximum(counts, 1)
    return total


def block_sums(image: Array, factor: int) -> Array:
    """float32 sums over the same blocks. The last row and column are repeated to fill theirs."""
    height, width = image.shape[-2:]
    if height % factor or width % factor:
        other_axes = [(0, 0)] * (image.ndim - 2)
        image = np.pad(image, [*other_axes, (0, -height % factor), (0, -width % factor)], "edge")
    rows = image[..., ::factor, :].astype(np.float32)
    for first in range(1, factor):
        rows += image[..., first::factor, :]
    blocks = rows[..., ::factor]
    for first in range(1, factor):
        blocks = blocks + rows[..., first::factor]
    return blocks


def enlarge(image: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Repeat each pixel, and cut the result to `shape`."""
    return image.repeat(factor, -1).repeat(factor, -2)[..., : shape[-2], : shape[-1]]


def shifted(image: Array, down: int, right: int, *, fill: float) -> Array:
    """An image moved by whole pixels, with `fill` where it has left."""
    height, width = image.shape
    rows, columns = abs(down), abs(right)
    padded = np.pad(image, ((rows, rows), (columns, columns)), constant_values=fill)
    top, left = rows - down, columns - right
    return padded[top : top + height, left : left + width]


def without_gaps(image: Array, valid: Array) -> Array:
    """Mirror the image over the edge of its data, because a detector takes black for shadow."""
    if valid.all() or not valid.any():
        return image
    from scipy.ndimage import distance_transform_edt

    nearest = distance_transform_edt(~valid, return_distances=False, return_indices=True)
    last = np.array(valid.shape)[:, None, None] - 1
    mirrored = (2 * nearest - np.indices(valid.shape)).clip(0, last)
    rows, columns = np.where(valid[tuple(mirrored)], mirrored, nearest)
    return np.asarray(image[:, rows, columns])


def box_mean(image: Array, radius: int) -> Array:
    """The float32 mean over squares of `2 * radius + 1`, with the image mirrored at its edges."""
    side = 2 * radius + 1
    columns = _sums_of_rows(_mirrored(image, radius), side)
    # As one long row, which is twice as fast. The sums that run from one row into the next are passed over.
    sums = _sums_of_rows(columns.ravel(), side)
    return np.asarray(np.ndarray(image.shape, np.float32, sums, strides=columns.strides) / side**2)


def _mirrored(image: Array, margin: int) -> Array:
    """`np.pad` to float32, without its cost for each call."""
    height, width = image.shape
    if margin > min(height, width):
        return np.pad(image.astype(np.float32, order="C"), margin, "symmetric")
    padded = np.empty((height + 2 * margin, width + 2 * margin), np.float32)
    middle = padded[:, margin : margin + width]
    middle[:margin] = image[:margin][::-1]
    middle[margin : margin + height] = image
    middle[margin + height :] = image[::-1][:margin]
    padded[:, :margin] = middle[:, :margin][:, ::-1]
    padded[:, margin + width :] = middle[:, ::-1][:, :margin]
    return padded


def _sums_of_rows(image: Array, count: int) -> Array:
    """The sum of each run of an odd `count` of rows.

    Runs of 1, 2, 4... rows come by doubling, and the bits of `count` say which to add. Unlike a running sum,
    this does not depend on where an image starts.
    """
    length = len(image) - count + 1
    total = image[:length]
    runs = image
    run_rows = 1
    summed_rows = 1
    while summed_rows < count:
        runs = runs[:-run_rows] + runs[run_rows:]
        run_rows *= 2
        if count & run_rows:
            total = total + runs[summed_rows : summed_rows + length]
            summed_rows += run_rows
    return total


def ramp(values: Array, zero: float, one: float) -> Array:
    """0 up to `zero`, 1 from `one`, and a straight line between. `one` may be the smaller."""
    return np.asarray(((values - zero) / (one - zero)).clip(0, 1))
