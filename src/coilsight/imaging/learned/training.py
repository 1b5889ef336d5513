"""The training loop."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from coilsight.errors import CoilsightError
from coilsight.imaging.labelling import Longs
from coilsight.imaging.learned.examples import Example
from coilsight.imaging.learned.grid import STRIDE_PX
from coilsight.imaging.learned.loss import detection_loss, glance_loss, outline_loss
from coilsight.imaging.learned.muon import Muon
from coilsight.imaging.learned.network import Glance, Network, Outliner
from coilsight.imaging.learned.samples import Batch, Sampler
from coilsight.imaging.learned.targets import WINDOW_CELLS, cell_targets, outline_windows
from coilsight.threads import thread_map

MAX_STEPS = 16_000
"""About 20 minutes of one core."""
_LEAST_STEPS = 2_500
_STEPS_PER_IMAGE = 16

_PATCH_BATCHES = (24, 192), (18, 224), (18, 224), (24, 192), (18, 224), (6, 384)
_BATCHES = (24, 192), (10, 288), (10, 288), (6, 384)
"""Pictures and their side, in turn. The large ones show cells that are far from any border, as on a strip."""
_OUTLINED_SHARE = 0.15
"""The outliner learns from windows that add up to this share of a batch."""
_WINDOW_PX = WINDOW_CELLS * STRIDE_PX
_CPU_SHARDS, _MAX_THREADS_PER_SHARD = 2, 4
_MAX_GRADIENT = 5.0
_MUON_RATE, _ADAM_RATE, _WEIGHT_DECAY = 0.006, 0.003, 0.1
_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.7
_AVERAGED_SHARE = 0.025
"""The result is the running mean of the weights over about this share of the steps."""


class Networks(nn.Module):
    """The glancing and detecting networks and, if any defect has a mask, the outlining one."""

    def __init__(self, classes: int, outlines: bool) -> None:
        super().__init__()
        self.glance, self.network = Glance(), Network(classes)
        self.outliner = Outliner() if outlines else None

    def forward(self, batch: Batch, random: np.random.Generator) -> Tensor:
        """The loss on a batch."""
        count, side, _ = batch.contrast.shape
        device = self.network.head.weight.device
        contrast = torch.from_numpy(batch.contrast).to(device)[..., None].permute(0, 3, 1, 2)
        texture, suspicion = self.glance(contrast)
        logits, reaches, features = self.network(texture, random)
        targets = torch.from_numpy(cell_targets(batch.boxes, count, side)).to(device)
        loss = detection_loss(logits, reaches, targets) + glance_loss(suspicion, targets)
        if self.outliner is None:
            return loss
        windows = outline_windows(
            batch, math.ceil(_OUTLINED_SHARE * count * (side / _WINDOW_PX) ** 2), random
        )
        masks = torch.from_numpy(batch.masks).to(device)[:, None]
        pixels, truth = (_cut_out(whole, windows, STRIDE_PX) for whole in (contrast, masks))
        return loss + outline_loss(self.outliner(pixels, _cut_out(features, windows, 1)), truth)


def _cut_out(whole: Tensor, windows: Longs, cell_size: int) -> Tensor:
    """Windows of a batch (n, channels, rows, cols) in which a cell has `cell_size` rows."""
    pictures, tops, lefts = torch.from_numpy(windows).to(whole.device).T
    within = torch.arange(WINDOW_CELLS * cell_size, device=whole.device)
    rows, cols = (first[:, None] * cell_size + within for first in (tops, lefts))
    places = (pictures[:, None, None] * whole.shape[2] + rows[:, :, None]) * whole.shape[3] + cols[:, None]
    flat = whole.permute(0, 2, 3, 1).flatten(0, 2)
    return flat.index_select(0, places.flatten()).unflatten(0, places.shape).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Trained:
    """The networks, on the CPU and ready for use, and how they were trained."""

    networks: Networks
    steps: int
    planned_steps: int
    device: str


def default_steps(images: int) -> int:
    """The length of the schedule. Few images are learned sooner."""
    return min(max(images * _STEPS_PER_IMAGE, _LEAST_STEPS), MAX_STEPS)


def train_networks(
    examples: Sequence[Example],
    classes: int,
    *,
    steps: int,
    seconds: float,
    seed: int,
    threads: int,
    progress: Callable[[float], None],
) -> Trained:
    """Train for `steps`, on CUDA if there is one. If that would take over `seconds`, the schedule is compressed.

    On the CPU, equal seeds and threads give equal weights, provided that the time is enough.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    outlines = any(defect.mask is not None for example in examples for defect in example.defects)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        networks = Networks(classes, outlines)
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    trainer = _Trainer(
        networks, Sampler(examples), seed, 1 if device.type == "cuda" else _CPU_SHARDS, threads
    )
    earlier_threads, started, share = torch.get_num_threads(), time.monotonic(), 0.0
    try:
        while share < 1:
            warmed = max((trainer.steps + 1) / _WARM_UP_STEPS, 10 * share)
            trainer.step(min(warmed, 1, (1 - share) / _DECAY_SHARE + 0.01))
            # The clock starts a tenth behind, so that a slow start or a short stall changes nothing.
            share = max(trainer.steps / steps, ((time.monotonic() - started) / seconds - 0.1) / 0.9)
            progress(min(share, 1))
    finally:
        torch.set_num_threads(earlier_threads)
    if not all(tensor.isfinite().all() for tensor in _numbers(trainer.averaged)):
        raise CoilsightError("training diverged; try another seed")
    return Trained(trainer.averaged.cpu().eval(), trainer.steps, steps, device.type)


class _Trainer:
    """Takes steps. Each shard of a batch goes through its own copy of the networks, on its own thread.

    Layers this small gain little from PyTorch's threads, and stall badly when another program takes a core.
    """

    def __init__(self, networks: Networks, sampler: Sampler, seed: int, shards: int, threads: int) -> None:
        self.steps = 0
        self.averaged = copy.deepcopy(networks)
        self._sampler, self._threads = sampler, threads
        self._batches = _PATCH_BATCHES if sampler.has_patches else _BATCHES
        self._randoms = np.random.default_rng(seed).spawn(shards)
        self._weights = list(networks.parameters())
        shared = {id(weight): weight for weight in self._weights}
        self._copies = [networks, *(copy.deepcopy(networks, dict(shared)) for _ in range(1, shards))]
        self._means, self._latest = _numbers(self.averaged), _numbers(networks)

        filters, others = list[nn.Parameter](), list[nn.Parameter]()
        for name, weight in networks.named_parameters():
            is_hidden = weight.ndim == 4 and weight.shape[1] > 1 and ".head." not in name
            (filters if is_hidden else others).append(weight)
        self._muons = [Muon(filters[shard::shards], _WEIGHT_DECAY) for shard in range(shards)]
        groups = [
            {"params": [weight for weight in others if weight.ndim > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [weight for weight in others if weight.ndim == 1], "weight_decay": 0},
        ]
        self._adam = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def step(self, rate: float) -> None:
        """Learn from one batch, at this share of the full learning rate."""
        total, *others = thread_map(self._gradients, range(len(self._copies)), self._threads)
        for gradients in others:
            torch._foreach_add_(total, gradients)
        for weight, gradient in zip(self._weights, total, strict=True):
            weight.grad = gradient
        nn.utils.clip_grad_norm_(self._weights, _MAX_GRADIENT, foreach=True)
        for group in self._adam.param_groups:
            group["lr"] = rate * _ADAM_RATE
        self._adam.step()
        thread_map(lambda muon: muon.step(rate * _MUON_RATE), self._muons, self._threads)
        self.steps += 1
        torch._foreach_lerp_(self._means, self._latest, 1 / (1 + _AVERAGED_SHARE * self.steps))

    def _gradients(self, shard: int) -> list[Tensor]:
        shards, random = len(self._copies), self._randoms[shard]
        # PyTorch keeps a thread count for each calling thread, and forgets its kernels whenever that is set.
        if torch.get_num_threads() != (own := min(max(self._threads // shards, 1), _MAX_THREADS_PER_SHARD)):
            torch.set_num_threads(own)
        count, side = self._batches[self.steps % len(self._batches)]
        loss = self._copies[shard](self._sampler.batch(random, count // shards, side), random)
        return list(torch.autograd.grad(loss / shards, self._weights))


def _numbers(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
