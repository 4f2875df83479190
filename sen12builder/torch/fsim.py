"""The feature similarity index of Zhang et al. (2011), band by band, on Kovesi's phase congruency."""

import functools
import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate

SCALES = ORIENTATIONS = 4
SHORTEST_WAVE_PX, BANDWIDTH, ANGULAR_SPREAD = 6, 0.55, 1.2
NOISE_DEVIATIONS, NOISE_OVERESTIMATE = 2.0, 1.7
# The paper's constants are for grey values up to 255, in an image of about 256 px.
GREY_LEVELS, NOMINAL_PX, CONGRUENCY_CONSTANT, GRADIENT_CONSTANT = 255, 256, 0.85, 160
_TINY = torch.finfo(torch.float32).eps


def feature_maps(prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """(B, C, H, W) similarity and its weight, of reflectance from 0 to 1."""
    shape, step = prediction.shape, max(round(min(prediction.shape[-2:]) / NOMINAL_PX), 1)
    images = [avg_pool2d(image.reshape(-1, 1, *shape[-2:]) * GREY_LEVELS, step) for image in (prediction, target)]
    congruency = [torch.cat([_phase_congruency(band) for band in image.split(1)]) for image in images]
    similarity = _alike(*congruency, constant=CONGRUENCY_CONSTANT) * _alike(
        *map(_gradient, images), constant=GRADIENT_CONSTANT
    )
    weight = torch.maximum(*congruency)
    return interpolate(similarity, shape[-2:]).view(shape), interpolate(weight, shape[-2:]).view(shape)


def _alike(*pair: Tensor, constant: float) -> Tensor:
    return (2 * pair[0] * pair[1] + constant) / (pair[0] ** 2 + pair[1] ** 2 + constant)


def _gradient(image: Tensor) -> Tensor:
    scharr = torch.outer(image.new_tensor([3, 10, 3]), image.new_tensor([-1, 0, 1])) / 16
    return conv2d(image, torch.stack([scharr, scharr.T])[:, None], padding=1).square().sum(1, keepdim=True).sqrt()


def _phase_congruency(image: Tensor) -> Tensor:
    """How well the waves of all scales are in step, of one (1, 1, H, W) image."""
    filters, noise_gain = _filters(*image.shape[-2:], image.device)
    waves = torch.fft.ifft2(torch.fft.fft2(image) * filters)
    amplitude, total = waves.abs(), waves.sum(1, keepdim=True)
    against_mean = waves * (total / (total.abs() + _TINY)).conj()
    energy = (against_mean.real - against_mean.imag.abs()).sum(1)
    # The finest scale is mostly noise, whose energy follows a Rayleigh distribution.
    rayleigh = (amplitude[:, 0].square().flatten(1).median(1).values / math.log(2) * noise_gain).sqrt()
    threshold = rayleigh * (math.sqrt(math.pi / 2) + NOISE_DEVIATIONS * math.sqrt(2 - math.pi / 2)) / NOISE_OVERESTIMATE
    above_noise = (energy - threshold[:, None, None]).clamp(min=0).sum(0)
    congruency: Tensor = (above_noise + _TINY) / (amplitude.sum((0, 1)) + _TINY)
    return congruency[None, None]


@functools.lru_cache(4)
def _filters(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """(orientation, scale, H, W) log-Gabor filters, and how each orientation passes noise."""
    down, across = (torch.fft.fftfreq(n, device=device) * n / (n - n % 2) for n in (height, width))
    radius, angle = torch.hypot(down[:, None], across).clamp(min=1e-9), torch.atan2(-across, down[:, None])
    waves = SHORTEST_WAVE_PX * 2.0 ** torch.arange(SCALES, device=device)[:, None, None]
    radial = torch.exp(-((radius * waves).log() ** 2) / (2 * math.log(BANDWIDTH) ** 2)) / (1 + (radius / 0.45) ** 30)
    turned = angle - math.pi / ORIENTATIONS * torch.arange(ORIENTATIONS, device=device)[:, None, None, None]
    off_axis = torch.atan2(turned.sin(), turned.cos())
    filters = radial * torch.exp(-(off_axis**2) / (2 * (math.pi / ORIENTATIONS / ANGULAR_SPREAD) ** 2))
    in_space = torch.fft.ifft2(filters.sum(1)).real
    return filters, height * width * in_space.square().sum((1, 2)) / filters[:, 0].square().sum((1, 2))
