"""A GenICam line-scan camera, through pypylon."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from coilsight.errors import CoilsightError, InputError
from coilsight.line.intake import frames_lost
from coilsight.line.plant.pixel_formats import unpack
from coilsight.line.plant.settings import EncoderSettings, PylonSettings
from coilsight.line.sources.protocol import CameraFrame, missing_rows

_DEVICE_CLASSES = {
    "gige": "BaslerGigEDeviceClass",
    "usb": "BaslerUsbDeviceClass",
    "cxp": "BaslerGenTlCxpDeviceClass",
    "emulated": "BaslerCamEmuDeviceClass",
}
_WAIT_MS = 100
_NO_ID = (1 << 64) - 1
_SLACK_ROWS = 2
"""An encoder is latched up to a row away from the frame's start."""


class CameraError(CoilsightError):
    """The camera cannot be opened, refuses a setting, or was lost. The line connects again."""


class PylonSource:
    """A `Source`. Each call is one connection, and ends with an error if the camera is lost."""

    def __init__(self, settings: PylonSettings) -> None:
        if settings.features_file and not settings.features_file.is_file():
            raise InputError(f"the camera's features_file {settings.features_file} does not exist")
        self._settings = settings
        self._number = 0
        """Of the last frame. It runs on over connections, whereas the camera's own count starts again."""
        unpack(bytes(8), settings.pixel_format, 1, 4)  # Compiles before the first frame is due.

    def __call__(self, stop: threading.Event) -> Iterator[CameraFrame]:
        from pypylon import genicam, pylon

        name = self._settings.address or self._settings.serial
        try:
            with ExitStack() as stack:
                camera = self._connect(pylon, stack)
                camera.MaxNumBuffer.Value = self._settings.buffers
                camera.StartGrabbing(pylon.GrabStrategy_OneByOne)
                count = _Count(self._settings.encoder)
                while not stop.is_set():
                    if camera.IsCameraDeviceRemoved() or not camera.IsGrabbing():
                        raise CameraError(f"the connection to {name} was lost")
                    with camera.RetrieveResult(_WAIT_MS, pylon.TimeoutHandling_Return) as result:
                        frames = self._frames(result, count) if result.IsValid() else []
                    yield from frames
        except genicam.GenericException as error:
            raise CameraError(f"{name}: {_cause(error)}") from error

    def _connect(self, pylon: Any, stack: ExitStack) -> Any:
        """Only the one transport layer is made, and asked for the one device."""
        settings, factory = self._settings, pylon.TlFactory.GetInstance()
        layer = factory.CreateTl(getattr(pylon, _DEVICE_CLASSES[settings.transport]))
        if layer is None:
            raise CameraError(f"pylon has no driver for the transport '{settings.transport}'; install it")
        stack.callback(factory.ReleaseTl, layer)
        wanted = layer.CreateDeviceInfo()
        if settings.address:
            wanted.SetIpAddress(str(settings.address))
        else:
            wanted.SetSerialNumber(settings.serial)
        camera = pylon.InstantCamera(layer.CreateDevice(wanted))
        stack.callback(camera.DestroyDevice)
        found = camera.GetDeviceInfo().GetSerialNumber()
        if settings.serial not in (None, found):
            raise CameraError(
                f"the camera at {settings.address} has the serial {found}, not {settings.serial}"
            )
        camera.Open()  # This turns every trigger off.
        nodes = camera.GetNodeMap()
        if settings.features_file:
            pylon.FeaturePersistence.Load(str(settings.features_file), nodes, True)
        for feature in (*settings.features, *_own_features(settings, nodes)):
            _apply(nodes, feature)
        return camera

    def _frames(self, result: Any, count: "_Count") -> list[CameraFrame]:
        """A buffer as a frame, after one for any rows that the encoder shows to be missing."""
        settings, frames, whole = self._settings, [], result.GrabSucceeded()
        rows = result.GetHeight() if whole else settings.frame_rows
        lost = count.frames_lost(result.GetBlockID())
        count.rows += lost * settings.frame_rows
        if whole and settings.encoder and settings.encoder.chunk:
            ticks = result.GetChunkDataNodeMap().GetNode(f"Chunk{settings.encoder.chunk}").Value
            if missed := count.rows_missed(ticks):
                frames.append(self._unseen(missed, "line triggers were missed"))
        count.rows += rows
        self._number += lost
        if not whole:  # Packets may be missing anywhere, and an older frame shows through where they are.
            return [self._unseen(rows, "incomplete frame")]
        shape = rows, result.GetWidth(), result.GetPaddingX()
        pixels = unpack(result.GetImageMemoryView(), settings.pixel_format, *shape)
        self._number += 1
        return [*frames, CameraFrame(pixels, frame_id=self._number, keep=True, live=True)]

    def _unseen(self, rows: int, reason: str) -> CameraFrame:
        self._number += 1
        return replace(missing_rows(rows, reason), frame_id=self._number, live=True)


class _Count:
    """The camera's block IDs and encoder ticks over one connection, held against the rows that have come."""

    def __init__(self, encoder: EncoderSettings | None) -> None:
        self.rows = 0.0
        """Accounted for since the last reading of the encoder."""
        self._encoder = encoder
        self._block: int | None = None
        self._ticks: int | None = None
        self._unnumbered = 0

    def frames_lost(self, block: int) -> int:
        """The frames that never came before this one. A camera that does not count sends 0 every time."""
        if block == _NO_ID or block == self._block == 0:
            self._unnumbered += 1
            return 0
        lost = 0 if self._block is None else frames_lost(self._block, block)
        if lost is None:
            raise CameraError(f"the camera's frame counter fell from {self._block} to {block}")
        lost, self._block, self._unnumbered = max(lost - self._unnumbered, 0), block, 0
        return lost

    def rows_missed(self, ticks: int) -> int:
        """The rows that the strip has moved beyond those accounted for, as when it outruns the line rate."""
        before, self._ticks, rows, self.rows = self._ticks, ticks, self.rows, 0.0
        if before is None or self._encoder is None:
            return 0
        per_row, wrap = self._encoder.ticks_per_row, self._encoder.wraps_at
        extra = ((ticks - before - rows * per_row + wrap / 2) % wrap - wrap / 2) / per_row
        slack = _SLACK_ROWS + 1 / per_row
        if extra < -slack:
            raise CameraError(
                f"the encoder moved {rows + extra:.0f} rows while the camera took {rows:.0f}; "
                "unless the strip ran backwards, check ticks_per_row and wraps_at"
            )
        missed = round(extra) if extra > slack else 0
        self.rows = missed - extra  # What is too little for a gap adds up until it is enough.
        return missed


def _own_features(settings: PylonSettings, nodes: Any) -> Iterator[str]:
    """What the settings stand for. They are applied last, since the source relies on them."""
    yield from (f"PixelFormat={settings.pixel_format}", f"Height={settings.frame_rows}")
    if encoder := settings.encoder:
        if nodes.GetNode("EncoderSourceA").IsValid():
            yield from (f"EncoderSourceA={encoder.a}", f"EncoderSourceB={encoder.b}")
            yield "EncoderOutputMode=PositionUp"
        else:  # Basler's names from before the standard had any.
            for phase, line in (("PhaseA", encoder.a), ("PhaseB", encoder.b)):
                yield from (f"ShaftEncoderModuleLineSelector={phase}", f"ShaftEncoderModuleLineSource={line}")
            yield "ShaftEncoderModuleMode=ForwardOnly"
        if encoder.chunk:
            yield from ("ChunkModeActive=true", f"ChunkSelector={encoder.chunk}", "ChunkEnable=true")
    if not settings.is_free_running:
        yield from ("TriggerSelector=LineStart", f"TriggerSource={settings.line_trigger}", "TriggerMode=On")


def _apply(nodes: Any, feature: str) -> None:
    """Set `Name=value`, or run the command `Name`."""
    from pypylon import genicam

    name, assigns, value = (part.strip() for part in feature.partition("="))
    if not (node := nodes.GetNode(name)).IsValid():
        raise CameraError(f"the camera has no feature '{name}'")
    if not assigns and not hasattr(node, "Execute"):
        raise CameraError(f"the feature '{name}' is no command; write {name}=VALUE")
    try:
        if assigns:
            node.FromString(value)
        else:
            node.Execute()
    except genicam.GenericException as error:
        raise CameraError(f"the camera refuses {feature}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    """pylon's message, less the place in its C++ source."""
    return str(error).rsplit(" : ", 1)[0].strip()
