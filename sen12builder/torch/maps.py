"""Per-pixel measures of how alike two (B, C, H, W) images are. Metrics and losses both rest on them."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW_PX, WINDOW_SIGMA = 11, 1.5
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2


def angle_map(prediction: Tensor, target: Tensor) -> Tensor:
    """(B, H, W) radians between the spectra. A black pixel is at a right angle to any other but a black one."""
    one, other = (image * (_squared_length(image)[:, None] + 1e-12).rsqrt() for image in (prediction, target))
    # Unlike the arc cosine, this keeps its digits and its gradient where the spectra agree.
    apart, together = ((_squared_length(side) + 1e-18).sqrt() for side in (one - other, one + other))
    return 2 * torch.atan2(apart, together + 1e-4 * (together < 1e-4))


def _squared_length(image: Tensor) -> Tensor:
    first, *others = image.unbind(1)
    total = first * first
    for band in others:
        total.addcmul_(band, band)
    return total


def similarity_map(prediction: Tensor, target: Tensor, c1: float = SSIM_C1, c2: float = SSIM_C2) -> Tensor:
    """(B, C, H, W) SSIM under a Gaussian window of 11 pixels, with zeros beyond the image."""
    prediction, target = (image.contiguous(memory_format=torch.channels_last) for image in (prediction, target))
    mean, other_mean = _windowed(prediction), _windowed(target)
    # In place wherever the gradient allows: fresh memory costs more than the arithmetic.
    product, squares = mean * other_mean, (mean * mean).addcmul_(other_mean, other_mean)
    covariance = _windowed(prediction * target).sub_(product).add_(c2 / 2)
    variances = _windowed((prediction * prediction).addcmul_(target, target)).sub_(squares).add_(c2)
    return covariance.mul_(product.add_(c1 / 2)).mul_(4).div_(variances.mul_(squares.add_(c1)))


def away_from_gaps(counted: Tensor) -> Tensor:
    """The (B, H, W) flags whose window holds only `counted` pixels."""
    if counted.all():
        return counted
    return _windowed((~counted)[:, None].float())[:, 0] == 0


def _windowed(image: Tensor) -> Tensor:
    bands, reach = image.shape[1], WINDOW_PX // 2
    bell = (-(torch.arange(-reach, reach + 1).to(image) ** 2) / (2 * WINDOW_SIGMA**2)).softmax(0).expand(bands, -1)
    across = conv2d(image, bell[:, None, None, :], padding=(0, reach), groups=bands)
    return conv2d(across, bell[:, None, :, None], padding=(reach, 0), groups=bands)
