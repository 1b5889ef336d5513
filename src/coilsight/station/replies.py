"""What the API's routes share: JSON, pictures, and who is asking."""

import io
import re
from typing import Annotated, Any

import numpy as np
from fastapi import Path, Query, Request, Response
from PIL import Image, ImageFilter
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json

from coilsight.errors import InputError
from coilsight.store.database import plain
from coilsight.workflows.stored_coil import shown_picture

_PICTURE_PX = 480
_OUTLINE = "#ff9a3c"
_ANY = [0] * 40 + [255] * 216
_RIM = [255 * (6 < level < 40) for level in range(256)]
"""The levels of a blurred mask that lie just outside it."""

Limit = Annotated[int, Query(ge=1, le=100_000, description="The most rows to return.")]
Offset = Annotated[int, Query(ge=0, le=2**31, description="Rows to skip.")]
DefectNumber = Annotated[int, Path(ge=0, le=2**53)]
Outline = Annotated[bool, Query(description="Whether to draw a line around the defect.")]


class Body(BaseModel):
    """A request's JSON. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Signed(Body):
    person: str = Field(
        "", max_length=100, description="Who acts. With credentials it is always the user's name."
    )

    def signer(self, request: Request, otherwise: str = "") -> str:
        if not (name := request.scope["user"] or self.person or otherwise):
            raise InputError("give your name, as 'person'")
        return name


def as_json(value: Any, status: int = 200) -> Response:
    """Strict JSON, without the detour through FastAPI's slower encoder."""
    return Response(
        to_json(value, inf_nan_mode="null", fallback=plain), status, media_type="application/json"
    )


def as_picture(packed: bytes, outline: bool) -> Response:
    """A stored picture as JPEG, enlarged and in its true proportions. The outline keeps clear of the defect."""
    picture = shown_picture(packed, _PICTURE_PX)
    size = round(_PICTURE_PX * min(picture.aspect, 1)), round(_PICTURE_PX / max(picture.aspect, 1))
    shown = Image.fromarray(picture.grey).resize(size, Image.Resampling.BICUBIC).convert("RGB")
    if outline and picture.mask is not None:
        mask = Image.fromarray(picture.mask * np.uint8(255)).resize(size, Image.Resampling.BILINEAR)
        halo = mask.point(_ANY).filter(ImageFilter.GaussianBlur(3))
        shown.paste(_OUTLINE, mask=halo.point(_RIM))
    buffer = io.BytesIO()
    shown.save(buffer, "JPEG", quality=92, subsampling=0)
    return Response(buffer.getvalue(), media_type="image/jpeg")


def as_download(content: bytes, name: str, media_type: str = "application/octet-stream") -> Response:
    """A file to save, under a name that holds nothing but letters, digits, dashes and its suffix."""
    stem, _, suffix = name.rpartition(".")
    safe = f"{re.sub(r'[^A-Za-z0-9-]+', '_', stem)[:100]}.{suffix}"
    return Response(
        content, media_type=media_type, headers={"Content-Disposition": f'attachment; filename="{safe}"'}
    )
