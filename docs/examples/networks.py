"""The parts that the reference models are made of."""

import itertools

import torch
from torch import nn

DILATIONS = (1, 2), (4, 8), (16, 8), (4, 1)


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
    """After DSen2-CR: residual blocks at full resolution, whose output corrects the cloudy image.

    A gate says how much of each pixel to replace, because a plain sum must first learn to cancel every cloud.
    Dilations widen the view, which speckle needs.
    """

    def __init__(self, bands, guides, width=256, blocks=16):
        def layer(inputs, outputs, dilation=1):
            return nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)

        gain = min(4 / blocks, 1)
        layers = [layer(bands + guides, width), nn.ReLU()]
        for first, second in itertools.islice(itertools.cycle(DILATIONS), blocks):
            layers.append(Residual(layer(width, width, first), nn.ReLU(), layer(width, width, second), gain=gain))
        # For each band, the ground and its gate.
        layers.append(layer(width, 2 * bands))
        super().__init__(*layers)

    def forward(self, cloudy, *guides):
        stacked = torch.cat([cloudy, *guides], 1).contiguous(memory_format=torch.channels_last)
        ground, gate = super().forward(stacked).chunk(2, 1)
        return cloudy + gate.sigmoid() * (ground - cloudy)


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
    for stride in (2, 2, 1):
        layers += [convolution(width, 2 * width, 4, stride), nn.InstanceNorm2d(2 * width), nn.LeakyReLU(0.2)]
        width *= 2
    return nn.Sequential(*layers, convolution(width, 1))
