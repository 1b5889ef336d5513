"""Surface inspection for steel and other strip lines, on an ordinary CPU.

Public names load on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_PUBLIC = {
    "errors": ["CoilsightError", "CoverageWarning", "InputError", "MissingExtraError"],
    "geometry": ["PixelSize"],
    "imaging.detection": ["detect"],
    "imaging.edge_detector": ["EdgeDetector"],
    "imaging.findings": ["Findings"],
    "imaging.frames": ["Frame"],
    "imaging.stream": ["Stream"],
    "io.annotations.folder": ["read_annotations"],
    "io.costs": ["read_costs"],
    "io.tables": ["read_table", "write_table"],
    "line.line": ["Line"],
    "line.settings": ["read_line"],
    "line.sources.protocol": ["CameraFrame", "CoilStart"],
    "marking.gabor_features": ["GaborFeatures"],
    "recognition.classifiers": ["BoostedClassifier", "KNNClassifier", "LeastCostClassifier", "RCEClassifier"],
    "recognition.costs": ["CostMatrix", "cost_scorer"],
    "recognition.recogniser": ["Recogniser"],
    "simulation.strip": ["StripSimulator"],
    "station.server": ["serve"],
    "store.store": ["Store"],
    "workflows.allocate": ["allocate"],
    "workflows.build_reader": ["build_reader"],
    "workflows.check_costs": ["check_costs"],
    "workflows.claim": ["claim"],
    "workflows.classify": ["classify"],
    "workflows.demo": ["demo"],
    "workflows.doctor": ["doctor"],
    "workflows.evaluate": ["evaluate"],
    "workflows.export": ["export"],
    "workflows.grade": ["grade"],
    "workflows.inspect": ["inspect"],
    "workflows.learn_spec": ["learn_spec"],
    "workflows.read": ["read"],
    "workflows.retrain": ["retrain"],
    "workflows.retune": ["retune"],
    "workflows.rolls": ["find_rolls"],
    "workflows.select": ["select", "select_features"],
    "workflows.simulate_markings": ["simulate_markings"],
    "workflows.simulate_sets": ["simulate_plant", "simulate_tasks"],
    "workflows.simulate_strip": ["simulate_strip"],
    "workflows.store_export": ["export_tables", "prune_pictures"],
    "workflows.store_import": ["import_tables"],
    "workflows.train": ["train"],
    "workflows.train_reader": ["train_reader"],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'coilsight' has no attribute {name!r}")
    return getattr(import_module(f"coilsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
