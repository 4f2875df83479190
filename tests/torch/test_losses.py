import pytest
import torch
from torchmetrics.functional import image as library

from sen12builder.torch import losses
from sen12builder.torch.metrics import scores


def test_losses_follow_their_equations(scene):
    target, mask = scene
    made, cloudy = target * 0.7, target.flip(-1)
    thick, thin, shadow, any_of = (flags[:, None].float() for flags in (mask == 1, mask == 2, mask == 3, mask > 0))

    def norm(values):
        return values.abs().sum() / target.numel()

    error = made - target
    adaptive = norm(any_of * error + (1 - any_of) * (made - cloudy))
    torch.testing.assert_close(losses.carl_loss(made, target, cloudy, mask, weight=2), adaptive + 2 * norm(error))
    torch.testing.assert_close(losses.local_loss(made, target, mask), norm(any_of * error))
    torch.testing.assert_close(
        losses.class_weighted_loss(made, target, cloudy, mask, thin=2, shadow=3, adaptive=4, whole=5),
        norm(thick * error) + 2 * norm(thin * error) + 3 * norm(shadow * error) + 4 * adaptive + 5 * norm(error),
    )
    torch.testing.assert_close(losses.perceptual_loss(made, target, lambda image: 3 * image), 3 * norm(error))
    torch.testing.assert_close(
        losses.sam_loss(cloudy, target), library.spectral_angle_mapper(cloudy, target), atol=1e-5, rtol=0
    )
    torch.testing.assert_close(losses.ssim_loss(made, target), 1 - scores(made, target)["ssim/all"].mean())


@pytest.mark.parametrize("case", ["black prediction", "all black", "perfect", "opposite", "nothing counts"])
@pytest.mark.parametrize("half", [None, torch.bfloat16, torch.float16])
def test_gradients_stay_finite(scene, case, half):
    target, mask = scene[0] * (case != "all black"), scene[1] * 0
    gain = torch.full((3, 1, 1), {"perfect": 1.0, "opposite": -1.0}.get(case, 0.0), requires_grad=True)
    kept = {"target_mask": mask + (case == "nothing counts")}
    with torch.autocast("cpu", half, enabled=bool(half)):
        made = (target * gain).to(half or torch.float32)
        values = [
            losses.carl_loss(made, target, target, mask, **kept),
            losses.class_weighted_loss(made, target, target, mask, **kept),
            losses.local_loss(made, target, mask, **kept),
            losses.sam_loss(made, target, **kept),
            losses.ssim_loss(made, target, **kept),
            losses.perceptual_loss(made, target, torch.nn.Conv2d(3, 2, 3)),
        ]
    for value in values:
        assert value.isfinite() and torch.autograd.grad(value, made, retain_graph=True)[0].isfinite().all()
