"""The one place that imports ONNX Runtime, with its telemetry switched off first."""

import os
from typing import TypeAlias

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from coilsight.errors import InputError

Session: TypeAlias = onnxruntime.InferenceSession


def open_network(onnx: bytes, *, threads: int = 1) -> Session:
    """Load a network for the CPU. `run` releases the GIL, so several threads can share one session."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    try:
        return Session(onnx, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        raise InputError(f"the model's network is damaged ({error})") from error
