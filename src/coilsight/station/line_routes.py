"""The API for the running line and its alarms."""

import asyncio
import io
import time
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from fastapi import APIRouter, Query, Request, Response
from PIL import Image
from pydantic import Field

from coilsight.errors import InputError
from coilsight.station.replies import Body, Limit, Offset, Outline, Signed, as_json, as_picture
from coilsight.store.database import NotFoundError, Row
from coilsight.store.pictures import pack_picture
from coilsight.store.store import Store

if TYPE_CHECKING:
    from coilsight.line.line import Line

_SAMPLE_S = 2
_SAMPLES = 300
_SAMPLED = ("mpx_per_s", "headroom", "light_level", "lost_frames", "skipped_frames")


class Naming(Body):
    coil: str = Field(min_length=1, max_length=200)


class Beginning(Body):
    coil: str | None = Field(None, max_length=200, description="Without it, the ID comes later.")


class Watch:
    """Wakes the requests that wait for an alarm, and keeps the last ten minutes of the cameras' health."""

    def __init__(self, line: "Line | None") -> None:
        self.line = line
        self.events = 0
        self.history: deque[Row] = deque(maxlen=_SAMPLES)
        self._changed = asyncio.Event()

    async def run(self) -> None:
        if self.line is None:
            return
        loop = asyncio.get_running_loop()
        self.line.on_alarm(lambda alarm: loop.is_closed() or loop.call_soon_threadsafe(self._wake))
        while True:
            cameras = {
                each["name"]: {key: each[key] for key in _SAMPLED} for each in self.line.status()["cameras"]
            }
            self.history.append({"time": time.time(), "cameras": cameras})
            await asyncio.sleep(_SAMPLE_S)

    async def wait(self, seen: int | None, seconds: float) -> None:
        if seen == self.events:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), seconds)

    def _wake(self) -> None:
        self.events += 1
        self._changed.set()
        self._changed = asyncio.Event()


def line_routes(store: Store, watch: Watch) -> APIRouter:
    routes, line = APIRouter(prefix="/api", tags=["Line and alarms"]), watch.line

    def running() -> "Line":
        if line is None:
            raise InputError("this station runs no line; start it with a line's file or --demo")
        return line

    # These two run in the event loop: they must answer even while a lost database holds every worker thread.
    @routes.get("/live")
    async def live(
        seen: Annotated[
            int | None, Query(description="The `events` of the last answer: wait for the next.")
        ] = None,
        wait: Annotated[float, Query(ge=0, le=30, description="The most seconds to wait.")] = 1,
    ) -> Response:
        """The `line`'s state, or null without one, and the 100 most urgent of its open `alarms`. Needs no database."""
        await watch.wait(seen, wait)
        alarms = (
            [alarm.summary() | {"picture": alarm.kind == "defect"} for alarm in line.alarms()] if line else []
        )
        return as_json({"events": watch.events, "line": line and line.status(), "alarms": alarms})

    @routes.get("/health")
    async def health() -> Response:
        """The `line`'s state, and the `history` of its cameras over the last ten minutes."""
        return as_json({"line": line and line.status(), "history": list(watch.history)})

    @routes.get("/live/{side}")
    def strip(side: str) -> Response:
        """The latest strip of one side as JPEG, newest row last. `X-To-M`, `X-Row-M` and `X-Col-Mm` give its scale."""
        if side not in running().sides:
            raise NotFoundError(f"the line has no camera for the side '{side}'")
        picture, buffer = running().picture(side), io.BytesIO()
        if not picture.pixels.size:
            return Response(status_code=204)
        Image.fromarray(picture.pixels).save(buffer, "JPEG", quality=80)
        scale = {"X-To-M": picture.to_m, "X-Row-M": picture.row_m, "X-Col-Mm": picture.col_mm}
        headers = {name: str(value) for name, value in scale.items()} | {"Cache-Control": "no-store"}
        return Response(buffer.getvalue(), media_type="image/jpeg", headers=headers)

    @routes.get("/alarms")
    def alarms(
        coil_key: str | None = None, unacknowledged: bool = False, limit: Limit = 100, offset: Offset = 0
    ) -> Response:
        """Stored alarms, newest first."""
        return as_json(
            store.alarms.search(coil_key=coil_key, unacknowledged=unacknowledged, limit=limit, offset=offset)
        )

    @routes.post("/alarms/{alarm}/acknowledge")
    def acknowledge(alarm: str, body: Signed, request: Request) -> Response:
        """Acknowledge an alarm. `stored` is false, with status 202, while the database cannot take it."""
        person = body.signer(request, "operator")
        if line:
            stored = line.acknowledge(alarm, person)
            return as_json({"stored": stored}, 200 if stored else 202)
        store.alarms.acknowledge(alarm, person)
        return as_json({"stored": True})

    @routes.get("/alarms/{alarm}/picture")
    def frozen(alarm: str, outline: Outline = True) -> Response:
        """The frozen suspect, as JPEG."""
        if line and (found := line.alarm(alarm)) and found.crop is not None:
            aspect = line.settings.pixel_aspects[found.camera or ""]
            return as_picture(pack_picture(found.crop, aspect), outline)
        return as_picture(store.alarms.picture(alarm), outline)

    @routes.post("/line/begin")
    def begin(body: Beginning) -> Response:
        """End the running coil, if there is one, and begin the next."""
        running().begin_coil(body.coil or None)
        return as_json(running().status())

    @routes.post("/line/name")
    def name(body: Naming) -> Response:
        """Give the running coil its ID."""
        running().name_coil(body.coil)
        return as_json(running().status())

    @routes.post("/line/end")
    def end() -> Response:
        """End the running coil. It is graded and stored."""
        running().end_coil()
        return as_json(running().status())

    return routes
