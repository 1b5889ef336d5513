"""The paper's feed-forward and recurrent networks, and a set network. This is the only learner to need PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn

from coilsight.grading.learning.encoding import LINK_CHANNELS, Encoded, Encoding
from coilsight.grading.learning.examples import Examples
from coilsight.imaging.learned.export import to_onnx

_WIDTH = 32
_EPOCHS = 40
_LEAST_STEPS, _MOST_STEPS = 300, 2500
_STEP_CELLS = 4096


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class FeedForward(nn.Module):
    """One hidden layer on all the slots, side by side."""

    def __init__(self, slots: int, channels: int) -> None:
        super().__init__()
        self.layers = _perceptron(slots * channels, 2 * _WIDTH, 1)

    def forward(self, defects: Tensor) -> Tensor:
        return self.layers(defects.flatten(1))[:, 0]


class Recurrent(nn.Module):
    """A gated recurrent layer reads the slots from last to first, so padding comes before the defects."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.memory = nn.GRU(channels, _WIDTH, batch_first=True)
        self.head = _perceptron(_WIDTH, _WIDTH, 1)

    def forward(self, defects: Tensor) -> Tensor:
        return self.head(self.memory(defects.flip(1))[0][:, -1])[:, 0]


class SetNetwork(nn.Module):
    """Each defect hears from its nearest neighbours; the coil is then pooled by sum, mean and maximum."""

    def __init__(self, channels: int, neighbours: int, typical_size: float) -> None:
        super().__init__()
        self.channels, self.neighbours, self.typical_size = channels, neighbours, typical_size
        self.message = nn.Linear(LINK_CHANNELS + channels, _WIDTH // 2)
        self.defect = _perceptron(channels + neighbours + _WIDTH // 2 * bool(neighbours), 2 * _WIDTH, _WIDTH)
        self.head = _perceptron(3 * _WIDTH, _WIDTH, 1)

    def forward(self, defects: Tensor) -> Tensor:
        own = defects[..., : self.channels]
        present = own[..., :1]
        if self.neighbours:
            around = defects[..., self.channels :].unflatten(2, (self.neighbours, -1))
            heard = (self.message(around).relu() * around[..., :1]).sum(2) / 2
            own = torch.cat([own, around[..., 1], heard], 2)
        states = self.defect(own).relu() * present
        total = states.sum(1)
        pooled = [total / self.typical_size, total / present.sum(1).clamp(min=1), states.amax(1)]
        return self.head(torch.cat(pooled, 1))[:, 0]


def train_network(method: str, encoding: Encoding, examples: Examples, seed: int) -> nn.Module:
    """Train `feedforward`, `recurrent` or `setnet` to give the log odds that a coil fails."""
    encoded, random = Encoded(encoding, examples.sets), np.random.default_rng(seed)
    typical_size = max(float(encoded.sizes.mean()), 1.0)
    batch = int(np.clip(min(len(examples) // 8, _STEP_CELLS // (encoding.slots or typical_size)), 4, 128))
    steps = int(np.clip(_EPOCHS * len(examples) // batch, _LEAST_STEPS, _MOST_STEPS))
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network: nn.Module
        if encoding.slots is None:
            network = SetNetwork(encoding.channels, encoded.places.shape[1], typical_size)
        elif method == "recurrent":
            network = Recurrent(encoding.channels)
        else:
            network = FeedForward(encoding.slots, encoding.channels)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.015, total_steps=steps, pct_start=0.1)
    failed = torch.from_numpy(examples.failed.astype(np.float32))
    for _ in range(steps):
        coils = random.integers(len(examples), size=batch)
        loss = nn.functional.binary_cross_entropy_with_logits(
            network(torch.from_numpy(encoded.take(coils))), failed[coils]
        )
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return network.eval()


def log_odds(network: nn.Module, batch: np.ndarray) -> np.ndarray:
    with torch.inference_mode():
        return network(torch.from_numpy(batch)).numpy()


def export(network: nn.Module, slots: int | None, width: int) -> bytes:
    """The network as ONNX, for any number of coils and, without `slots`, of defects."""
    return to_onnx(network, {"defects": torch.zeros(3, slots or 5, width)}, (0,) if slots else (0, 1))
