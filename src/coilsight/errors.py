"""The errors and warnings that coilsight raises on purpose."""

import re
from importlib.util import find_spec


class CoilsightError(Exception):
    """Base of every deliberate error. The message is one line that names the cause and the remedy."""

    def __str__(self) -> str:
        """Line ends and control codes, which a quoted cell or a library's message may bring along, are escaped."""
        return re.sub(
            r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", lambda found: ascii(found[0])[1:-1], super().__str__()
        )


class InputError(CoilsightError, ValueError):
    """A file, table or argument cannot be used as it is."""


class MissingExtraError(CoilsightError, ImportError):
    """The job needs an optional extra that is not installed."""


class CoverageWarning(UserWarning):
    """Part of the strip could not be inspected."""


def require_extra(module: str, extra: str, job: str, otherwise: str = "") -> None:
    """Stop, naming the extra to install, unless `module` can be imported."""
    if find_spec(module) is None:
        remedy = f"install it with pip install '.[{extra}]' in the coilsight folder"
        raise MissingExtraError(
            f"{job} needs the '{extra}' extra: {remedy}" + (f", or {otherwise}" if otherwise else "")
        )
