"""The files that give names to class numbers and mask colours."""

from pathlib import Path

import yaml

from coilsight.errors import InputError
from coilsight.files import read_text
from coilsight.io.annotations.tree import SPLITS, Tree, reading
from coilsight.limits import MAX_SETTINGS_BYTES, check_nesting, too_deep

_NAMES = {"classes.txt", "class_names.txt", "labels.txt", "labelmap.txt", "_darknet.labels", "_classes.csv"}
_LEVELS_ABOVE = 2  # `data.yaml` lies above `train/`, and above `images/train/`.


def colour_key(red: int, green: int, blue: int) -> str:
    """How a mask colour is named where no list names it."""
    return f"#{red:02x}{green:02x}{blue:02x}"


class ClassLists:
    """The class lists in a folder or, if it is one part of an export and has none, just above it."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.files = _read_all(tree.files)
        self._chosen: dict[Path, tuple[Path | None, dict[str, str]]] = {}
        part = tree.root.resolve().name.lower() in SPLITS
        for parent in tree.root.resolve().parents[: _LEVELS_ABOVE if part else 0]:
            self.files = self.files or _read_all(sorted(parent.glob("*.*")))

    def beside(self, path: Path) -> tuple[Path | None, dict[str, str]]:
        """The list nearest to a label file, and its names by number or colour."""
        if path.parent not in self._chosen:
            nearest = self._tree.nearest(path, self.files)
            self._chosen[path.parent] = (nearest[0], self.files[nearest[0]]) if nearest else (None, {})
        return self._chosen[path.parent]


def _read_all(paths: list[Path]) -> dict[Path, dict[str, str]]:
    lists = {}
    for path in paths:
        if path.suffix.lower() in (".yaml", ".yml"):
            lists[path] = _read_yaml(path)
        elif path.name.lower() in _NAMES or path.suffix.lower() == ".names":
            with reading(path, "as a list of classes"):
                lists[path] = _read_lines(path)
    return {path: names for path, names in lists.items() if names}


def _read_yaml(path: Path) -> dict[str, str]:
    try:
        # BaseLoader keeps every value as text, so a class called `no` or `01` keeps its name.
        content = yaml.load(read_text(path, max_bytes=MAX_SETTINGS_BYTES), yaml.BaseLoader)
    except RecursionError as error:
        raise too_deep(path) from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    check_nesting(content, path)
    names = content.get("names") if isinstance(content, dict) else None
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
    return {str(number): name for number, name in pairs if isinstance(name, str)}


def _read_lines(path: Path) -> dict[str, str]:
    """A name on each line; CVAT's `name:r,g,b::`; or Roboflow's `value, name`."""
    lines = [line.strip() for line in read_text(path, max_bytes=MAX_SETTINGS_BYTES).splitlines()]
    lines = [line for line in lines if line and not line.startswith("#") and line != "__ignore__"]
    if path.suffix.lower() == ".csv":
        cells = (line.partition(",") for line in lines)
        return {value.strip(): name.strip() for value, _, name in cells if value.strip().isdigit()}
    names = {}
    for number, line in enumerate(lines):
        name, *details = line.split(":") if path.name.lower() == "labelmap.txt" else [line]
        names[str(number)] = name
        if details and details[0]:
            names[colour_key(*map(int, details[0].split(",")))] = name
    return names
