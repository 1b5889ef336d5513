"""How wrong the networks are about a batch."""

import torch
from torch import Tensor
from torch.nn import functional

from coilsight.imaging.learned.grid import LEAST_BOX_PX, STRIDE_PX
from coilsight.imaging.learned.samples import DEFECT, UNKNOWN
from coilsight.imaging.learned.targets import COUNTS, HEAT, KIND, REACHES, WEIGHT

_LEAST_WEIGHT = 4.0
_DICE_PRIOR_PX = 50


def detection_loss(logits: Tensor, reaches: Tensor, targets: Tensor) -> Tensor:
    """A cell should score its heat times its box's overlap with the truth, so that good boxes rank first."""
    heat, weight = targets[..., HEAT], targets[..., WEIGHT]
    hot = heat > 0
    overlap, box_losses = _compare(reaches[hot], targets[hot][:, REACHES])
    pull = heat[hot] * weight[hot]

    own = hot[..., None] & (targets[..., KIND, None] == torch.arange(logits.shape[-1], device=logits.device))
    wanted = torch.zeros_like(logits).masked_scatter_(own, heat[hot] * overlap.detach())
    background = (pull.sum() + 0.5) / (heat.sum() + 1)
    weights = torch.where(own, weight[..., None], background) * targets[..., COUNTS, None]
    errors = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    errors = errors * (logits.sigmoid() - wanted).abs()  # So that easy background does not swamp the rest.
    return 2 * ((errors * weights).sum() + (box_losses * pull).sum()) / pull.sum().clamp(min=_LEAST_WEIGHT)


def glance_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Plain cross-entropy, so that the logits are the true odds that a cell serves a defect."""
    return functional.binary_cross_entropy_with_logits(
        logits, (targets[..., HEAT] > 0).float(), targets[..., COUNTS]
    )


def outline_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy and Dice loss over the pixels whose truth is known."""
    known, truth = (masks != UNKNOWN).float(), (masks == DEFECT).float()
    said = logits.sigmoid() * known
    dice = (2 * (said * truth).sum() + _DICE_PRIOR_PX) / (said.sum() + truth.sum() + _DICE_PRIOR_PX)
    return 2 * functional.binary_cross_entropy_with_logits(logits, truth, known) + 1 - dice


def _compare(said: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Each box's IoU with the truth, and its loss: generalised IoU, and the error in the logs of its distances."""

    def log(reaches: Tensor) -> Tensor:
        return (reaches + STRIDE_PX / 2).clamp(min=0.5).log()

    def area(reaches: Tensor) -> Tensor:
        sides = (reaches[:, :2] + reaches[:, 2:] + rim).clamp(min=0)
        return sides[:, 0] * sides[:, 1]

    rim = (LEAST_BOX_PX - truth[:, :2] - truth[:, 2:]).clamp(min=0)
    shared, hull = area(torch.minimum(said, truth)), area(torch.maximum(said, truth))
    union = area(said) + area(truth) - shared
    return shared / union, 2 - shared / union - union / hull + (log(said) - log(truth)).abs().mean(1) / 4
