"""Per-pixel measures of how alike two (B, C, H, W) images are. Metrics and losses both rest on them."""

import functools

import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW_PX = 11
WINDOW_SIGMA = 1.5
SSIM_C1 = 0.01**2
SSIM_C2 = 0.03**2
# These keep values and gradients finite where a length is zero.
_SPECTRUM_EPSILON = 1e-12
_DIAGONAL_EPSILON = 1e-18
_LEAST_DIAGONAL = 1e-4


def angle_map(prediction: Tensor, target: Tensor) -> Tensor:
    """(B, H, W) radians between the spectra. A black pixel is at a right angle to any other but a black one."""
    one = _unit_spectra(prediction)
    other = _unit_spectra(target)
    # Unlike the arc cosine, the two diagonals keep their digits and their gradient where the spectra agree.
    apart = (_squared_length(one - other) + _DIAGONAL_EPSILON).sqrt()
    together = (_squared_length(one + other) + _DIAGONAL_EPSILON).sqrt()
    padding = torch.where(together < _LEAST_DIAGONAL, _LEAST_DIAGONAL, 0)
    return 2 * torch.atan2(apart, together + padding)


def _unit_spectra(image: Tensor) -> Tensor:
    return image * (_squared_length(image)[:, None] + _SPECTRUM_EPSILON).rsqrt()


def _squared_length(image: Tensor) -> Tensor:
    first, *others = image.unbind(1)
    total = first * first
    for band in others:
        total.addcmul_(band, band)
    return total


def similarity_map(
    prediction: Tensor, target: Tensor, c1: float = SSIM_C1, c2: float = SSIM_C2, *, off_centre_px: float = 0
) -> Tensor:
    """(B, C, H, W) SSIM under a Gaussian window of 11 pixels, with zeros beyond the image."""
    windowed = functools.partial(_windowed, off_centre_px=off_centre_px)
    prediction = prediction.contiguous(memory_format=torch.channels_last)
    target = target.contiguous(memory_format=torch.channels_last)
    mean = windowed(prediction)
    target_mean = windowed(target)
    # In place wherever the gradient allows: fresh memory costs more than the arithmetic.
    product = mean * target_mean
    squares = (mean * mean).addcmul_(target_mean, target_mean)
    covariance = windowed(prediction * target).sub_(product)
    variances = windowed((prediction * prediction).addcmul_(target, target)).sub_(squares)
    # (2 covariance + c2) (2 product + c1) / ((variances + c2) (squares + c1))
    numerator = covariance.add_(c2 / 2).mul_(product.add_(c1 / 2)).mul_(4)
    denominator = variances.add_(c2).mul_(squares.add_(c1))
    return numerator.div_(denominator)


def away_from_gaps(counted: Tensor) -> Tensor:
    """The (B, H, W) flags whose window holds only `counted` pixels."""
    if counted.all():
        return counted
    gaps = (~counted)[:, None].float()
    return _windowed(gaps)[:, 0] == 0


def _windowed(image: Tensor, off_centre_px: float = 0) -> Tensor:
    if image.is_cuda and image.dtype != torch.float64:
        # cuDNN may convolve float32 with only ten bits, which would leave a variance few digits.
        return _windowed(image.double(), off_centre_px).to(image.dtype)
    bands = image.shape[1]
    reach = WINDOW_PX // 2
    offsets = torch.arange(-reach, reach + 1).to(image) - off_centre_px
    exponents = -(offsets**2) / (2 * WINDOW_SIGMA**2)
    bell = exponents.softmax(0).expand(bands, -1)
    with torch.autocast(image.device.type, enabled=False):
        across = conv2d(image, bell[:, None, None, :], padding=(0, reach), groups=bands)
        return conv2d(across, bell[:, None, :, None], padding=(reach, 0), groups=bands)
