"""The networks: one glances at every pixel, one finds and classifies defects, and one outlines them."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from coilsight.imaging.learned.grid import STRIDE_PX

FEATURES = 48
"""Numbers that describe each cell."""

_COARSE = 64
_DROPPED = 0.1
_PRIOR_LOGIT = -4.0


class Layer(nn.Module):
    """Convolution, batch norm and ReLU, with something added before the ReLU. ONNX Runtime runs it as one pass."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.03)

    def linear(self, x: Tensor) -> Tensor:
        return self.norm(self.convolution(x))

    def forward(self, x: Tensor, added: Tensor | None = None) -> Tensor:
        return (self.linear(x) if added is None else self.linear(x) + added).relu_()


class Residual(nn.Module):
    """A layer that adds to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layer = Layer(channels, channels)
        nn.init.constant_(self.layer.norm.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x, x)


class Stem(nn.Module):
    """Sixteen 6 x 6 filters, 4 px apart. All but two sum to zero, so that light does not drown faint texture."""

    def __init__(self) -> None:
        super().__init__()
        self.layer = Layer(1, 16, 6, 4)

    def forward(self, contrast: Tensor) -> Tensor:
        weight = self.layer.convolution.weight
        weight = torch.cat([weight[:2], weight[2:] - weight[2:].mean((2, 3), keepdim=True)])
        return self.layer.norm(functional.conv2d(contrast, weight, stride=4, padding=1)).relu_()


class Glance(nn.Module):
    """From contrast (n, 1, rows, cols) to each cell's texture, and its logit of lying in any defect.

    Textures are (n, FEATURES, rows / 16, cols / 16), and logits (n, rows / 16, cols / 16).
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(Stem(), Layer(16, 24, stride=2), Layer(24, FEATURES, stride=2))
        self.body = nn.Sequential(Layer(FEATURES, 16, 1), Layer(16, 16))
        self.head = nn.Conv2d(16, 1, 1)

    def forward(self, contrast: Tensor) -> tuple[Tensor, Tensor]:
        texture = self.fine(contrast)
        return texture, self.head(self.body(texture.detach()))[:, 0]


class Network(nn.Module):
    """From a `Glance`'s textures to each cell's class logits, box and features.

    Logits and boxes are (n, rows / 16, cols / 16, classes or 4); a box is the distances from the cell's centre
    up, left, down and right. Features have the shape of the textures.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.coarse = nn.Sequential(
            Layer(FEATURES, _COARSE, stride=2), *(Residual(_COARSE) for _ in range(4))
        )
        self.from_fine, self.from_coarse = Layer(FEATURES, FEATURES, 1), Layer(_COARSE, FEATURES, 1)
        self.refine = Residual(FEATURES)
        self.head = nn.Conv2d(FEATURES, classes + 4, 1)
        nn.init.normal_(self.head.weight, std=0.01)
        self.head.bias = nn.Parameter(torch.tensor([_PRIOR_LOGIT] * classes + [1.0] * 4))

    def forward(
        self, texture: Tensor, random: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """In training, `random` drops some coarse channels; PyTorch's own generator is shared among threads."""
        coarse = self.coarse(texture)
        if random is not None:
            kept = random.random((len(coarse), _COARSE, 1, 1)) > _DROPPED
            coarse = coarse * torch.from_numpy(kept / (1 - _DROPPED)).to(coarse)
        context = functional.interpolate(self.from_coarse.linear(coarse), scale_factor=2.0)
        features = self.refine(self.from_fine(texture, context))
        cells = self.head(features).permute(0, 2, 3, 1)
        # A distance may be as low as minus half a cell, for a small defect in a corner of its cell.
        return cells[..., :-4], (cells[..., -4:].clamp(max=4).exp() - 0.5) * STRIDE_PX, features


class Outliner(nn.Module):
    """From contrast and the `Network`'s features to each pixel's logit of being defect, (n, 1, rows, cols)."""

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.context = Stem(), Layer(FEATURES, 16, 1)
        self.body = Layer(16, 16)
        self.head = nn.Conv2d(16, 16 + 2, 1)

    def forward(self, contrast: Tensor, features: Tensor) -> Tensor:
        context = functional.interpolate(self.context.linear(features), scale_factor=4.0)
        fine, coarse = self.head(self.body(self.stem(contrast) + context)).split([16, 2], dim=1)
        # Each square of 4 px also sets a threshold on its pixels' own contrast, which gives thin marks exactly.
        offset, slope = functional.interpolate(coarse, scale_factor=4.0).split(1, dim=1)
        return functional.pixel_shuffle(fine, 4) + 2 * offset + 8 * slope * contrast
