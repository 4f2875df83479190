"""Per-pixel measures of how alike two (B, C, H, W) images are. Metrics and losses both rest on them."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW_PX, WINDOW_SIGMA = 11, 1.5
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2


def angle_map(prediction: Tensor, target: Tensor) -> Tensor:
    """(B, H, W) radians between the spectra. A black pixel is at a right angle to any other but a black one."""
    one, other = (image * (image.square().sum(1, keepdim=True) + 1e-12).rsqrt() for image in (prediction, target))
    # Unlike the arc cosine, this keeps its digits and its gradient where the spectra agree.
    apart, together = ((side.square().sum(1) + 1e-18).sqrt() for side in (one - other, one + other))
    return 2 * torch.atan2(apart, together + 1e-4 * (together < 1e-4))


def similarity_map(prediction: Tensor, target: Tensor, c1: float = SSIM_C1, c2: float = SSIM_C2) -> Tensor:
    """(B, C, H, W) SSIM under a Gaussian window of 11 pixels, with zeros beyond the image."""
    prediction, target = (image.contiguous(memory_format=torch.channels_last) for image in (prediction, target))
    mean, other_mean = _windowed(prediction), _windowed(target)
    product, squares = mean * other_mean, torch.addcmul(mean * mean, other_mean, other_mean)
    covariance = _windowed(prediction * target) - product
    variances = _windowed(torch.addcmul(prediction * prediction, target, target)) - squares
    return (2 * product + c1) * (2 * covariance + c2) / ((squares + c1) * (variances + c2))


def _windowed(image: Tensor) -> Tensor:
    bands, reach = image.shape[1], WINDOW_PX // 2
    bell = (-(torch.arange(-reach, reach + 1).to(image) ** 2) / (2 * WINDOW_SIGMA**2)).softmax(0).expand(bands, -1)
    across = conv2d(image, bell[:, None, None, :], padding=(0, reach), groups=bands)
    return conv2d(across, bell[:, None, :, None], padding=(reach, 0), groups=bands)
