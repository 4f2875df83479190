"""The feature similarity index of Zhang et al. (2011), band by band, on Kovesi's phase congruency."""

import functools
import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, interpolate

SCALES = 4
ORIENTATIONS = 4
SHORTEST_WAVE_PX = 6
BANDWIDTH = 0.55
ANGULAR_SPREAD = 1.2
LOW_PASS_CUTOFF = 0.45
LOW_PASS_ORDER = 15
NOISE_DEVIATIONS = 2.0
NOISE_OVERESTIMATE = 1.7
# The paper's constants are for grey values up to 255, in an image of about 256 px.
GREY_LEVELS = 255
NOMINAL_PX = 256
CONGRUENCY_CONSTANT = 0.85
GRADIENT_CONSTANT = 160
# Of a Rayleigh distribution whose scale is 1.
_RAYLEIGH_MEAN = math.sqrt(math.pi / 2)
_RAYLEIGH_DEVIATION = math.sqrt(2 - math.pi / 2)
_TINY = torch.finfo(torch.float32).eps


def feature_maps(prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """(B, C, H, W) similarity and its weight, of reflectance from 0 to 1."""
    congruency, gradient = _features(prediction)
    target_congruency, target_gradient = _features(target)
    alike_in_phase = _alike(congruency, target_congruency, CONGRUENCY_CONSTANT)
    alike_in_gradient = _alike(gradient, target_gradient, GRADIENT_CONSTANT)
    similarity = alike_in_phase * alike_in_gradient
    weight = torch.maximum(congruency, target_congruency)
    return _enlarged(similarity, prediction.shape), _enlarged(weight, prediction.shape)


def _features(images: Tensor) -> tuple[Tensor, Tensor]:
    """The phase congruency and the gradient of every band as a grey image, reduced to about the nominal size."""
    height, width = images.shape[-2:]
    reduction = max(round(min(height, width) / NOMINAL_PX), 1)
    bands = avg_pool2d(images.reshape(-1, 1, height, width) * GREY_LEVELS, reduction)
    congruency = torch.cat([_phase_congruency(band) for band in bands.split(1)])
    return congruency, _gradient(bands)


def _enlarged(bands: Tensor, shape: torch.Size) -> Tensor:
    return interpolate(bands, shape[-2:]).view(shape)


def _alike(one: Tensor, other: Tensor, constant: float) -> Tensor:
    return (2 * one * other + constant) / (one**2 + other**2 + constant)


def _gradient(image: Tensor) -> Tensor:
    scharr = torch.outer(image.new_tensor([3, 10, 3]), image.new_tensor([-1, 0, 1])) / 16
    kernels = torch.stack([scharr, scharr.T])[:, None]
    slopes = conv2d(image, kernels, padding=1)
    return slopes.square().sum(1, keepdim=True).sqrt()


def _phase_congruency(image: Tensor) -> Tensor:
    """How well the waves of all scales are in step, of one (1, 1, H, W) image."""
    filters, noise_gain = _filters(*image.shape[-2:], image.device)
    waves = torch.fft.ifft2(torch.fft.fft2(image) * filters)
    amplitude = waves.abs()
    total = waves.sum(1, keepdim=True)
    mean_phase = total / (total.abs() + _TINY)
    against_mean = waves * mean_phase.conj()
    energy = (against_mean.real - against_mean.imag.abs()).sum(1)
    threshold = _noise_threshold(amplitude[:, 0], noise_gain)
    above_noise = (energy - threshold[:, None, None]).clamp(min=0).sum(0)
    congruency: Tensor = (above_noise + _TINY) / (amplitude.sum((0, 1)) + _TINY)
    return congruency[None, None]


def _noise_threshold(finest_amplitude: Tensor, noise_gain: Tensor) -> Tensor:
    """By orientation. The finest scale is mostly noise, whose energy follows a Rayleigh distribution."""
    median_power = finest_amplitude.square().flatten(1).median(1).values
    rayleigh_scale = (median_power / math.log(2) * noise_gain).sqrt()
    return rayleigh_scale * (_RAYLEIGH_MEAN + NOISE_DEVIATIONS * _RAYLEIGH_DEVIATION) / NOISE_OVERESTIMATE


@functools.lru_cache(4)
def _filters(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """(orientation, scale, H, W) log-Gabor filters, and how each orientation passes noise."""
    down = _frequencies(height, device)[:, None]
    across = _frequencies(width, device)
    radius = torch.hypot(down, across).clamp(min=1e-9)
    angle = torch.atan2(-across, down)
    filters = _radial_part(radius) * _angular_part(angle)
    in_space = torch.fft.ifft2(filters.sum(1)).real
    noise_gain = height * width * in_space.square().sum((1, 2)) / filters[:, 0].square().sum((1, 2))
    return filters, noise_gain


def _frequencies(length: int, device: torch.device) -> Tensor:
    """They reach a half for an odd length too."""
    even_length = length - length % 2
    frequencies: Tensor = torch.fft.fftfreq(length, device=device)
    return frequencies * length / even_length


def _radial_part(radius: Tensor) -> Tensor:
    """(scale, H, W)."""
    wavelengths = SHORTEST_WAVE_PX * 2.0 ** torch.arange(SCALES, device=radius.device)[:, None, None]
    log_gabor = torch.exp(-((radius * wavelengths).log() ** 2) / (2 * math.log(BANDWIDTH) ** 2))
    damping = 1 + (radius / LOW_PASS_CUTOFF) ** (2 * LOW_PASS_ORDER)
    return log_gabor / damping


def _angular_part(angle: Tensor) -> Tensor:
    """(orientation, 1, H, W)."""
    spacing = math.pi / ORIENTATIONS
    turned = angle - spacing * torch.arange(ORIENTATIONS, device=angle.device)[:, None, None, None]
    off_axis = torch.atan2(turned.sin(), turned.cos())
    sigma = spacing / ANGULAR_SPREAD
    return torch.exp(-(off_axis**2) / (2 * sigma**2))
