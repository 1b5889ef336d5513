"""A stand-in for pypylon, for what its emulation lacks: line triggers, encoders, packed formats and unplugging."""

import queue
import sys
from contextlib import nullcontext
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
from support.lines import until

COMMON = {"PixelFormat", "Height", "TriggerSelector", "TriggerSource", "TriggerMode", "Gain"}
CHUNKS = {"ChunkModeActive", "ChunkSelector", "ChunkEnable"}
STANDARD_ENCODER = {"EncoderSourceA", "EncoderSourceB", "EncoderOutputMode"}
SHAFT_ENCODER = {"ShaftEncoderModuleLineSelector", "ShaftEncoderModuleLineSource", "ShaftEncoderModuleMode"}
BITS = {"Mono10p": 10, "Mono12p": 12, "Mono10Packed": 10, "Mono12Packed": 12}


class GenericException(Exception):
    pass


def packed(pixels, pixel_format):
    """A camera's bytes for some pixels, bit by bit."""
    if (bits := BITS.get(pixel_format)) is None:
        return pixels.astype("u1" if pixel_format == "Mono8" else "<u2").tobytes()
    planes = (pixels.reshape(-1, 1) >> np.arange(bits) & 1).astype(np.uint8)
    if pixel_format.endswith("Packed"):
        high, low = planes[:, -8:], np.pad(planes[:, :-8], [(0, 0), (0, 12 - bits)])
        planes = np.hstack([high[::2], low[::2], low[1::2], high[1::2]])
    return np.packbits(planes.ravel(), bitorder="little").tobytes()


class FakeCamera:
    """The transport layer, the device and the camera in one. It can be asked for by name, and never listed."""

    def __init__(self, monkeypatch, features=COMMON | CHUNKS | STANDARD_ENCODER):
        self.plugged, self.grabbing, self.features = True, False, features
        self.applied, self.asked_for, self.layers, self.devices = [], [], 0, 0
        self.MaxNumBuffer = SimpleNamespace(Value=10)
        self._results = queue.Queue()
        pylon = SimpleNamespace(
            TlFactory=SimpleNamespace(GetInstance=lambda: self),
            InstantCamera=lambda device: device,
            BaslerGigEDeviceClass="BaslerGigE",
            GrabStrategy_OneByOne=0,
            TimeoutHandling_Return=0,
        )
        genicam = SimpleNamespace(GenericException=GenericException)
        module = SimpleNamespace(pylon=pylon, genicam=genicam, __spec__=ModuleSpec("pypylon", None))
        monkeypatch.setitem(sys.modules, "pypylon", module)

    def send(self, block, pixels, ticks=None, whole=True):
        """Deliver a buffer, and wait until the source has dealt with it."""
        until(lambda: self.grabbing)
        pixel_format = dict(self.applied)["PixelFormat"]
        chunks = {"ChunkShaftEncoderCounter": SimpleNamespace(Value=ticks)}
        result = SimpleNamespace(
            IsValid=lambda: True,
            GrabSucceeded=lambda: whole,
            GetBlockID=lambda: block,
            GetHeight=lambda: pixels.shape[0],
            GetWidth=lambda: pixels.shape[1],
            GetPaddingX=lambda: 0,
            GetImageMemoryView=lambda: packed(pixels, pixel_format),
            GetChunkDataNodeMap=lambda: SimpleNamespace(GetNode=chunks.__getitem__),
        )
        self._results.put(result)
        self._results.put(SimpleNamespace(IsValid=lambda: False))
        until(self._results.empty)

    def CreateTl(self, device_class):
        self.layers += 1
        return self

    def ReleaseTl(self, layer):
        self.layers -= 1

    def CreateDeviceInfo(self):
        return SimpleNamespace(SetIpAddress=self.asked_for.append)

    def CreateDevice(self, info):
        if not self.plugged:
            raise GenericException("Failed to discover GigE device : RuntimeException thrown (file 'Tl.cpp')")
        self.devices += 1
        return self

    def DestroyDevice(self):
        self.devices, self.grabbing = self.devices - 1, False

    def GetDeviceInfo(self):
        return SimpleNamespace(GetSerialNumber=lambda: "40001234")

    def Open(self):
        self.applied = []

    def GetNodeMap(self):
        return self

    def GetNode(self, name):
        def set_value(value):
            if value == "999":
                raise GenericException("Value = 999 is above Max = 36. : OutOfRangeException thrown")
            self.applied.append((name, value))

        return SimpleNamespace(IsValid=lambda: name in self.features, FromString=set_value)

    def StartGrabbing(self, strategy):
        self.grabbing = True

    def IsGrabbing(self):
        return self.grabbing

    def IsCameraDeviceRemoved(self):
        return not self.plugged

    def RetrieveResult(self, timeout_ms, handling):
        try:
            return nullcontext(self._results.get(timeout=timeout_ms / 1000))
        except queue.Empty:
            return nullcontext(SimpleNamespace(IsValid=lambda: False))
