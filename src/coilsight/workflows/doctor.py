"""Checking an installation by trying each of its parts."""

import platform
import re
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from coilsight import __version__
from coilsight.errors import CoilsightError, require_extra
from coilsight.threads import thread_count


@dataclass(frozen=True)
class Check:
    """The outcome of trying one job. Inspection works without those that are not `required`."""

    job: str
    works: bool
    required: bool
    detail: str


@dataclass(frozen=True)
class Diagnosis:
    """The machine, the versions of libraries, and what works."""

    machine: dict[str, str]
    libraries: dict[str, str]
    checks: list[Check]

    @property
    def healthy(self) -> bool:
        return all(check.works for check in self.checks if check.required)

    def summary(self) -> dict[str, Any]:
        return {"healthy": self.healthy, **asdict(self)}

    def lines(self) -> list[str]:
        lines = [f"{name:<11}{value}" for name, value in self.machine.items()]
        lines += [
            "libraries  " + ", ".join(f"{name} {version}" for name, version in self.libraries.items()),
            "",
        ]
        for check in self.checks:
            state = "ok" if check.works else "FAILED" if check.required else "absent"
            lines.append(f"{state:<8}{check.job:<18}{check.detail}")
        return lines


def doctor() -> Diagnosis:
    """Describe this installation and try its parts. This also compiles the detector, if it is not cached."""
    machine = {
        "coilsight": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "cores": str(thread_count()),
    }
    checks = [
        _try("read images", _read_images),
        _try("find defects", _find_defects),
        _try("cache kernels", _cache_kernels),
        _try("train classifiers", _train_classifiers),
        _try("run networks", _run_networks),
        _try("train networks", _train_networks, required=False),
    ]
    return Diagnosis(machine, _libraries(), checks)


def _try(job: str, attempt: Callable[[], str], *, required: bool = True) -> Check:
    try:
        return Check(job, True, required, attempt())
    except Exception as error:  # A broken library can raise anything, and saying so is this module's job.
        return Check(job, False, required, " ".join(str(error).split()) or type(error).__name__)


def _libraries() -> dict[str, str]:
    needed = (line for line in metadata.requires("coilsight") or () if "extra ==" not in line)
    names = (re.split(r"[^\w.-]", line)[0] for line in needed)
    return {
        name: next((found.version for found in metadata.distributions(name=name)), "MISSING")
        for name in names
    }


def _read_images() -> str:
    import numpy as np
    import tifffile
    from PIL import Image

    from coilsight.io.images import read_image

    pixels = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    with tempfile.TemporaryDirectory() as folder:
        tifffile.imwrite(Path(folder, "a.tif"), pixels, compression="lzw")
        Image.fromarray(pixels).save(Path(folder, "a.png"))
        if not all(np.array_equal(read_image(path), pixels) for path in Path(folder).iterdir()):
            raise CoilsightError("a 16-bit image came back changed; reinstall pillow and imagecodecs")
    return "16-bit PNG and compressed TIFF come back unchanged"


def _find_defects() -> str:
    import numpy as np
    from llvmlite import binding

    from coilsight.imaging.detection import detect

    strip = np.random.default_rng(0).normal(120, 2, (256, 256)).astype(np.uint8)
    strip[100:110, 60:80] = 60
    if (found := len(detect(strip))) != 1:
        raise CoilsightError(f"found {found} defects in a test image that has 1; reinstall numba")
    features = binding.get_host_cpu_features()
    widest = next((name.upper() for name in ("avx512bw", "avx2", "neon") if features.get(name)), "plain")
    return f"the test spot is found, with {widest} instructions on {binding.get_host_cpu_name()}"


def _cache_kernels() -> str:
    import numba

    # Numba raises if it finds no folder that it may write to.
    folder = numba.njit(cache=True)(_cache_kernels).stats.cache_path
    return f"under {Path(str(folder)).parent.parent}"


def _train_classifiers() -> str:
    import_module("sklearn.ensemble")
    import_module("lightgbm")
    return "scikit-learn and LightGBM load"


def _run_networks() -> str:
    import_module("coilsight.runtime")
    return "ONNX Runtime loads, with its telemetry off"


def _train_networks() -> str:
    require_extra("torch", "train", "this")
    return f"PyTorch {metadata.version('torch')} is installed"
