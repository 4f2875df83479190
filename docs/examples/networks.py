"""The parts that the reference models are made of."""

import torch
from torch import nn


class Residual(nn.Sequential):
    def __init__(self, *layers, gain=1.0):
        super().__init__(*layers)
        self.gain = gain

    def forward(self, image):
        return image + self.gain * super().forward(image)


def convolution(inputs, outputs, side=3, stride=1):
    return nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, padding_mode="reflect")


def normalised(inputs, outputs, side=3, stride=1):
    return nn.Sequential(convolution(inputs, outputs, side, stride), nn.InstanceNorm2d(outputs), nn.ReLU())


class Corrector(nn.Sequential):
    """After DSen2-CR: residual blocks at full resolution, whose output is added to the cloudy image."""

    def __init__(self, bands, guides, width=256, blocks=16):
        body = (
            Residual(convolution(width, width), nn.ReLU(), convolution(width, width), gain=0.1) for _ in range(blocks)
        )
        super().__init__(convolution(bands + guides, width), nn.ReLU(), *body, convolution(width, bands))

    def forward(self, cloudy, *guides):
        return cloudy + super().forward(torch.cat([cloudy, *guides], 1))


def translator(inputs, outputs, width=64, blocks=9):
    """Down twice, residual blocks, and up again, to an image from -1 to 1."""
    deep = 4 * width
    return nn.Sequential(
        normalised(inputs, width, 7),
        normalised(width, 2 * width, stride=2),
        normalised(2 * width, deep, stride=2),
        *(Residual(normalised(deep, deep), convolution(deep, deep), nn.InstanceNorm2d(deep)) for _ in range(blocks)),
        nn.Upsample(scale_factor=2),
        normalised(deep, 2 * width),
        nn.Upsample(scale_factor=2),
        normalised(2 * width, width),
        convolution(width, outputs, 7),
        nn.Tanh(),
    )


def critic(inputs, width=64):
    """A PatchGAN: one logit for each neighbourhood."""
    layers = [convolution(inputs, width, 4, 2), nn.LeakyReLU(0.2)]
    for level, stride in enumerate((2, 2, 1)):
        wide = width << level + 1
        layers += [convolution(wide // 2, wide, 4, stride), nn.InstanceNorm2d(wide), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, convolution(8 * width, 1))
