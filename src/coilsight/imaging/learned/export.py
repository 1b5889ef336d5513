"""From PyTorch to ONNX."""

import copy
import logging
import warnings

import torch
from torch import Tensor, nn

from coilsight.imaging.learned.network import FEATURES, Glance, Network, Outliner


def export_glance(glance: Glance) -> bytes:
    """The first network, for one picture of any size."""
    return to_onnx(glance, {"contrast": torch.zeros(1, 1, 192, 256)})


def export_network(network: Network) -> bytes:
    """The detecting network, for one window of any size."""
    return to_onnx(network, {"texture": torch.zeros(1, FEATURES, 12, 16)})


def export_outliner(outliner: Outliner) -> bytes:
    """The outlining network, for one window of any size."""
    return to_onnx(
        outliner, {"contrast": torch.zeros(1, 1, 64, 96), "features": torch.zeros(1, FEATURES, 4, 6)}
    )


def to_onnx(module: nn.Module, inputs: dict[str, Tensor], free_axes: tuple[int, ...] = (2, 3)) -> bytes:
    """A module that takes inputs of these names and shapes, with any size along `free_axes`."""
    module = copy.deepcopy(module).eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    sizes = [dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC) for _ in inputs]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module, tuple(inputs.values()), input_names=list(inputs), dynamic_shapes=sizes, verbose=False
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]  # Stack traces, with the paths of the machine that trained it.
    return model.SerializeToString()
