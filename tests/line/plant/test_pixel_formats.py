import numpy as np
import pytest
from support.fake_pylon import packed

from coilsight.errors import InputError
from coilsight.line.plant.pixel_formats import LAYOUTS, unpack


@pytest.mark.parametrize(("pixel_format", "data"), [("Mono12p", "BC 3A 12"), ("Mono12Packed", "AB 3C 12")])
def test_the_two_packings_of_12_bits_differ(pixel_format, data):
    assert unpack(bytes.fromhex(data), pixel_format, 1, 2).tolist() == [[0xABC, 0x123]]


@pytest.mark.parametrize("pixel_format", LAYOUTS)
@pytest.mark.parametrize("padding", [0, 3])
def test_every_format_gives_the_pixels_back_in_an_array_of_its_own(pixel_format, padding):
    pixels = np.random.default_rng(0).integers(0, 1 << (LAYOUTS[pixel_format].bits or 16), (5, 132))
    buffer = bytearray(b"".join(packed(row, pixel_format) + b"\xff" * padding for row in pixels) + b"chunk")
    found = unpack(memoryview(buffer), pixel_format, *pixels.shape, padding)
    buffer[:] = bytes(len(buffer))
    assert found.dtype == (np.uint8 if pixel_format == "Mono8" else np.uint16)
    assert found.tolist() == pixels.tolist()


@pytest.mark.parametrize(
    ("pixel_format", "columns", "message"),
    [("Mono12p", 8, "take 24 bytes, not 20"), ("Mono10p", 6, "multiple of 4"), ("RGB8", 2, "not 'RGB8'")],
)
def test_a_buffer_that_does_not_fit_is_refused(pixel_format, columns, message):
    with pytest.raises(InputError, match=message):
        unpack(bytes(20), pixel_format, 2, columns)
