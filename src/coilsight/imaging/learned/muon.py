"""The Muon optimiser (Jordan and others, 2024) for convolutions.

PyTorch's own takes only matrices and works in bfloat16, which most CPUs merely emulate.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.775, 2.0315


class Muon:
    """Steps each filter bank along its momentum, with all singular values brought near to 1."""

    def __init__(self, weights: Iterable[nn.Parameter], weight_decay: float) -> None:
        self._momenta = {weight: torch.zeros_like(weight) for weight in weights}
        self._weight_decay = weight_decay

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Update the weights that have gradients, at the learning rate `rate`."""
        for weight, momentum in self._momenta.items():
            if weight.grad is None:
                continue
            direction = weight.grad.lerp(momentum.lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)
            step = orthogonalised(direction.flatten(1)).view(weight.shape)
            weight.mul_(1 - rate * self._weight_decay).sub_(step, alpha=rate)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with the same singular vectors, and singular values from about 0.7 to 1.2.

    The Newton-Schulz steps are taken on the small Gram matrix, so the wide one is multiplied only twice.
    """
    a, b, c = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-7)
    gram = matrix @ matrix.T
    product = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        product, gram = factor @ product, factor @ gram @ factor
    return product @ matrix
