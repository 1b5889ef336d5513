"""A source that the user has written, named in the TOML file."""

import inspect
import runpy
from typing import Literal

from pydantic import Field

from coilsight.errors import InputError
from coilsight.line.sources.protocol import FilePath, Mounting, Section, Source


class FunctionSettings(Section):
    """Runs the Python `file`, and takes its `function(stop, **options)` as the source."""

    kind: Literal["python"] = "python"
    file: FilePath
    function: str = "frames"
    options: dict[str, str | int | float | bool] = Field(default_factory=dict)

    def open(self, camera: Mounting) -> Source:
        """The source for one camera."""
        try:
            function = runpy.run_path(str(self.file)).get(self.function)
        except Exception as error:  # The user's code can raise anything.
            raise InputError(f"cannot run {self.file}: {type(error).__name__}: {error}") from error
        if not callable(function):
            raise InputError(f"{self.file} has no function '{self.function}'")
        try:
            inspect.signature(function).bind("stop", **self.options)
        except TypeError as error:
            raise InputError(
                f"{self.file}: {self.function}(stop, **options) cannot be called: {error}"
            ) from error
        return lambda stop: function(stop, **self.options)
