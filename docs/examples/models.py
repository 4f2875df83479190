"""Reference models for cloud removal and SAR-to-optical translation, at full depth and with all bands.

Each says what data it needs, predicts from a batch, and gives its loss with the images for its critics to judge.
"""

from typing import ClassVar

import torch
from torch import nn
from torch.nn.functional import l1_loss, softplus

from networks import Corrector, critic, translator
from sen12builder.torch.losses import carl_loss, local_loss, ssim_loss

L1_WEIGHT = 100
CYCLE_WEIGHT = 10
INPUT_DATES = 3
RADAR_CHANNELS = 2


class Model(nn.Module):
    data: ClassVar[dict]
    learning_rate = 2e-4

    def __init__(self):
        super().__init__()
        self.generators = nn.ModuleDict()
        self.critics = nn.ModuleDict()

    def fooling_loss(self, judged):
        return sum(softplus(-self.critics[name](fake)).mean() for name, (_, fake) in judged.items())

    def critic_loss(self, judged):
        loss = 0
        for name, (real, fake) in judged.items():
            on_real = softplus(-self.critics[name](real)).mean()
            on_fake = softplus(self.critics[name](fake.detach())).mean()
            loss = loss + (on_real + on_fake)
        return loss


class ResidualCarl(Model):
    """Radar and one cloudy image to a clear one, after DSen2-CR."""

    data: ClassVar = {"task": "monotemporal", "scaling": "dsen2cr", "patch": 128}
    learning_rate = 7e-5
    optical_mean, optical_deviation = 1.5, 1.5
    radar_mean, radar_deviation = 1.1, 0.25

    def __init__(self, bands, **size):
        super().__init__()
        self.generators["corrector"] = Corrector(bands, RADAR_CHANNELS, **size)

    def forward(self, batch):
        # Both are brought to about mean 0 and deviation 1. As they come, the clouds drown the radar.
        cloudy = (batch["s2"][:, 0] - self.optical_mean) / self.optical_deviation
        radar = (batch["s1"][:, 0] - self.radar_mean) / self.radar_deviation
        return self.optical_mean + self.optical_deviation * self.generators["corrector"](cloudy, radar)

    def loss(self, batch):
        cloudy = batch["s2"][:, 0]
        loss = carl_loss(self(batch), batch["target"], cloudy, batch["mask"], target_mask=batch["target_mask"])
        return loss, {}


class RadarGan(Model):
    """A conditional GAN with an L1 term, and optionally SSIM, from one radar image."""

    data: ClassVar = {"task": "sar2optical", "scaling": "pix2pix", "patch": 256}

    def __init__(self, bands, ssim_weight=0, **size):
        super().__init__()
        self.ssim_weight = ssim_weight
        inputs = self.condition_channels(bands)
        self.generators["optical"] = translator(inputs, bands, **size)
        self.critics["optical"] = critic(inputs + bands, size.get("width", 64))

    def condition_channels(self, bands):
        return RADAR_CHANNELS

    def condition(self, batch):
        return batch["s1"][:, 0]

    def forward(self, batch):
        return self.generators["optical"](self.condition(batch))

    def loss(self, batch):
        return self.translation_loss(batch, self(batch))

    def translation_loss(self, batch, made):
        target = batch["target"]
        condition = self.condition(batch)
        loss = L1_WEIGHT * l1_loss(made, target)
        if self.ssim_weight:
            loss += self.ssim_weight * ssim_loss((made + 1) / 2, (target + 1) / 2, target_mask=batch["target_mask"])
        real = torch.cat([condition, target], 1)
        fake = torch.cat([condition, made], 1)
        return loss, {"optical": (real, fake)}


class SeriesGan(RadarGan):
    """The same GAN, from several dates of both sensors and the target date's radar."""

    data: ClassVar = RadarGan.data | {"task": "multitemporal", "inputs": INPUT_DATES}

    def condition_channels(self, bands):
        return INPUT_DATES * (bands + RADAR_CHANNELS) + RADAR_CHANNELS

    def condition(self, batch):
        return torch.cat([batch["s2"].flatten(1, 2), batch["s1"].flatten(1, 2), batch["target_s1"]], 1)


class Hybrid(RadarGan):
    """Two stages: the GAN simulates a clear image from radar, and the corrector fuses that with the cloudy one."""

    data: ClassVar = RadarGan.data | {"task": "monotemporal"}

    def __init__(self, bands, ssim_weight=0, **size):
        super().__init__(bands, ssim_weight, **size)
        self.generators["corrector"] = Corrector(bands, bands + RADAR_CHANNELS, **size)

    def stages(self, batch):
        simulated = super().forward(batch)
        fused = self.generators["corrector"](batch["s2"][:, 0], simulated, batch["s1"][:, 0])
        return simulated, fused

    def forward(self, batch):
        _, fused = self.stages(batch)
        return fused

    def loss(self, batch):
        simulated, fused = self.stages(batch)
        loss, judged = self.translation_loss(batch, simulated)
        under_clouds = local_loss(fused, batch["target"], batch["mask"], target_mask=batch["target_mask"])
        return loss + L1_WEIGHT * (l1_loss(fused, batch["target"]) + under_clouds), judged


class CycleGan(Model):
    """Unpaired translation, with the settings of Fuentes Reyes et al. (2019)."""

    data: ClassVar = {"task": "unpaired", "scaling": "cyclegan", "patch": 512, "stride": 256}
    learning_rate = 5e-4

    def __init__(self, bands, width=64, blocks=12):
        super().__init__()
        for name, inputs, outputs in (("optical", RADAR_CHANNELS, bands), ("radar", bands, RADAR_CHANNELS)):
            self.generators[name] = translator(inputs, outputs, width, blocks)
            self.critics[name] = critic(outputs, width)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_normal_(layer.weight)

    def forward(self, batch):
        return self.generators["optical"](batch["s1"][:, 0])

    def loss(self, batch):
        radar = batch["s1"][:, 0]
        optical = batch["target"]
        to_radar = self.generators["radar"]
        to_optical = self.generators["optical"]
        made_radar = to_radar(optical)
        made_optical = to_optical(radar)
        cycles = l1_loss(to_radar(made_optical), radar) + l1_loss(to_optical(made_radar), optical)
        return CYCLE_WEIGHT * cycles, {"radar": (radar, made_radar), "optical": (optical, made_optical)}


MODELS = {
    "residual": ResidualCarl,
    "radar-gan": RadarGan,
    "series-gan": SeriesGan,
    "hybrid": Hybrid,
    "cyclegan": CycleGan,
}


def load(path):
    """A model that `train.py` saved, and the options of its dataset."""
    saved = torch.load(path, "cpu", weights_only=True)
    model = MODELS[saved["model"]](**saved["arguments"])
    model.load_state_dict(saved["weights"])
    return model.eval(), saved["data"]
