"""The line finder and the line reader in PyTorch, and their way to and from ONNX. Only training imports this."""

import copy
from typing import TypeVar

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from coilsight.imaging.learned import export
from coilsight.marking.alphabet import SYMBOLS
from coilsight.marking.strips import GREYS_PER_DEVIATION, MEAN_GREY, STRIP_ROWS

_Pair = int | tuple[int, int]


class _Layer(nn.Module):
    """Convolution, batch normalisation and ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: _Pair = 3,
        stride: _Pair = 1,
        padding: _Pair = 1,
        dilation: _Pair = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(self.norm(self.conv(x)))


def _channels(strips: Tensor) -> Tensor:
    """Grey levels, and a flag for what lies inside the picture."""
    grey = strips.float()[:, None]
    inside = grey.clamp(max=1)
    return torch.cat([(grey - MEAN_GREY) / GREYS_PER_DEVIATION * inside, inside], 1)


class FinderNet(nn.Module):
    """Maps a picture to six values for each 4 x 4 cell.

    They are the logit that a line's middle runs through the cell, the logarithm of its height, the cosine and
    sine of twice its angle, and the way right and down to its middle, in heights.
    """

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_Layer(2, 16, 4, 2), _Layer(16, 24, stride=2), _Layer(24, 24))
        self.middle = nn.Sequential(_Layer(24, 48, stride=2), _Layer(48, 48))
        self.coarse = nn.Sequential(
            _Layer(48, 64, stride=2),
            _Layer(64, 64),
            _Layer(64, 64, padding=2, dilation=2),
            _Layer(64, 48, 1, padding=0),
        )
        self.merge_middle = nn.Sequential(_Layer(48, 48), _Layer(48, 24, 1, padding=0))
        self.merge_fine = nn.Sequential(_Layer(24, 24), nn.Conv2d(24, 6, 1))

    def forward(self, strip: Tensor) -> Tensor:
        fine = self.fine(_channels(strip))
        middle = self.middle(fine)
        middle = self.merge_middle(middle + functional.interpolate(self.coarse(middle), scale_factor=2))
        return self.merge_fine(fine + functional.interpolate(middle, scale_factor=2))


class LineNet(nn.Module):
    """Maps a line's strip to logits for every fourth column: blank, each symbol, and evidence that it is upright."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes = nn.Sequential(
            _Layer(2, 16, 4, 2),
            _Layer(16, 24),
            _Layer(24, 48, stride=2),
            _Layer(48, 48),
            _Layer(48, 80, stride=(2, 1)),
            _Layer(80, 80),
            _Layer(80, 144, (STRIP_ROWS // 8, 1), padding=0),
        )
        self.context = nn.ModuleList(_Layer(144, 144, (1, 3), 1, (0, step), (1, step)) for step in (1, 2, 4))
        self.head = nn.Conv2d(144, len(SYMBOLS) + 2, 1)

    def forward(self, strip: Tensor) -> Tensor:
        columns = self.shapes(_channels(strip))
        for layer in self.context:
            columns = columns + layer(columns)
        return self.head(columns)[:, :, 0].transpose(1, 2)


_Net = TypeVar("_Net", FinderNet, LineNet)


def _folded(network: _Net) -> _Net:
    """A copy on the CPU with each batch normalisation folded into its convolution."""
    network = copy.deepcopy(network).cpu().eval()
    for layer in network.modules():
        if isinstance(layer, _Layer) and isinstance(layer.norm, nn.BatchNorm2d):
            layer.conv, layer.norm = fuse_conv_bn_eval(layer.conv, layer.norm), nn.Identity()
    return network


def to_onnx(network: _Net) -> bytes:
    """Export a network. Weights are rounded to half precision, which nearly halves the compressed file."""
    rows, free_axes = (64, (1, 2)) if isinstance(network, FinderNet) else (STRIP_ROWS, (2,))
    return export.to_onnx(
        _folded(network).half().float(), {"strip": torch.zeros(1, rows, 96, dtype=torch.uint8)}, free_axes
    )


def line_net_from_onnx(exported: bytes) -> LineNet:
    """A trainable network with the weights of an exported one."""
    weights = {
        tensor.name: torch.from_numpy(np.array(onnx.numpy_helper.to_array(tensor)))
        for tensor in onnx.load_from_string(exported).graph.initializer
    }
    network = _folded(LineNet())
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return network
