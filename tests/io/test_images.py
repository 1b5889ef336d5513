import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from coilsight.errors import InputError
from coilsight.io import bands, images, tiff
from coilsight.io.images import image_files, image_shape, open_bands, read_frames, read_image

GREY = np.random.default_rng(0).integers(0, 256, (96, 75), dtype=np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (96, 75), dtype=np.uint16)
RGB = np.random.default_rng(2).integers(0, 256, (96, 75, 3), dtype=np.uint8)
LUMA = np.array(Image.fromarray(RGB).convert("L"))
REVERSED_PALETTE = np.tile(np.arange(255, -1, -1, dtype=np.uint16) * 257, (3, 1))


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    """Send the same small files down the paths that large ones take."""
    if request.param == "large":
        monkeypatch.setattr(bands, "BAND_BYTES", 1000)
        monkeypatch.setattr(tiff, "_BAND_PIXELS", 1000)
        monkeypatch.setattr(images, "_LARGE_PNG_PIXELS", 1)


def pillow(pixels, form, mode=None):
    image = Image.fromarray(pixels)
    return lambda path: (image.convert(mode) if mode else image).save(path, form)


def as_tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def as_npy(pixels):
    def write(path):
        with path.open("wb") as file:
            np.save(file, pixels)

    return write


def deep_png(channels):
    return lambda path: path.write_bytes(imagecodecs.png_encode(np.dstack([DEEP] * channels)))


def palette_png(path):
    image = Image.fromarray(255 - GREY)
    image.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    image.save(path, "PNG", transparency=bytes(range(256)))


def tiff_with_thumbnail(path):
    with tifffile.TiffWriter(path) as file:
        file.write(GREY)
        file.write(GREY[::4, ::4], subfiletype=1)


FILES = {
    "png": (pillow(GREY, "PNG"), GREY),
    "png 16": (pillow(DEEP, "PNG"), DEEP),
    "png 16 with alpha": (deep_png(2), DEEP),
    "png 16 rgb": (deep_png(3), DEEP),
    "png rgb": (pillow(RGB, "PNG"), LUMA),
    "png rgba": (pillow(RGB, "PNG", "RGBA"), LUMA),
    "png with alpha": (pillow(GREY, "PNG", "LA"), GREY),
    "png palette": (palette_png, GREY),
    "png 1 bit": (pillow(GREY > 99, "PNG"), (GREY > 99) * np.uint8(255)),
    "bmp": (pillow(GREY, "BMP"), GREY),
    "bmp rgb": (pillow(RGB, "BMP"), LUMA),
    "tiff": (as_tiff(GREY), GREY),
    "tiff big-endian": (as_tiff(DEEP, byteorder=">", bigtiff=True), DEEP),
    "tiff lzw": (as_tiff(DEEP, compression="lzw", predictor=True, rowsperstrip=7), DEEP),
    "tiff from pillow": (lambda path: Image.fromarray(DEEP).save(path, "TIFF", compression="tiff_lzw"), DEEP),
    "tiff tiles": (as_tiff(GREY, compression="zlib", tile=(64, 32)), GREY),
    "tiff plain tiles": (as_tiff(GREY, tile=(16, 16)), GREY),
    "tiff pages": (as_tiff(DEEP.reshape(6, 16, 75)), DEEP),
    "tiff packed pages": (as_tiff(GREY.reshape(6, 16, 75), compression="packbits"), GREY),
    "tiff imagej stack": (as_tiff(GREY.reshape(6, 16, 75), imagej=True, truncate=True), GREY),
    "tiff rgb": (as_tiff(RGB, photometric="rgb"), LUMA),
    "tiff planes": (as_tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"), LUMA),
    "tiff white is zero": (as_tiff(255 - GREY, photometric="miniswhite"), GREY),
    "tiff palette": (as_tiff(255 - GREY, photometric="palette", colormap=REVERSED_PALETTE), GREY),
    "tiff thumbnail": (tiff_with_thumbnail, GREY),
    "npy": (as_npy(GREY), GREY),
    "npy big-endian": (as_npy(DEEP.astype(">u2")), DEEP),
    "npy frames": (as_npy(DEEP.reshape(2, 48, 75)), DEEP),
    "npy rgb": (as_npy(RGB), LUMA),
    "npy by columns": (as_npy(np.asfortranarray(GREY)), GREY),
    "npy whole floats": (as_npy(DEEP.astype(float)), DEEP),
}


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("kind", FILES)
def test_every_format_gives_its_grey_levels_whatever_its_name(tmp_path, kind):
    write, expected = FILES[kind]
    write(path := tmp_path / "frame.jpg")
    pixels = read_image(path)
    np.testing.assert_array_equal(pixels, expected, strict=True)
    assert pixels.flags.writeable and pixels.flags.c_contiguous
    assert image_shape(path) == expected.shape
    np.testing.assert_array_equal(np.concatenate(list(read_frames(path, threads=3))), expected)


@pytest.mark.parametrize("write", [pillow(GREY, "JPEG", "RGB"), as_tiff(GREY, compression="jpeg")])
def test_lossy_files_are_read(tmp_path, write):
    write(path := tmp_path / "frame")
    assert np.abs(read_image(path) - GREY.astype(int)).mean() < 10


@pytest.mark.parametrize("name", ["NONE", "SUB", "UP", "AVG", "PAETH", "ALL"])
@pytest.mark.parametrize("pixels", [GREY, GREY // 64, DEEP])
def test_large_png_files_are_read_under_every_filter(tmp_path, name, pixels):
    large = np.tile(pixels, (6, 7))
    (tmp_path / "a").write_bytes(imagecodecs.png_encode(large, level=1, filter=imagecodecs.PNG.FILTER[name]))
    np.testing.assert_array_equal(read_image(tmp_path / "a"), large, strict=True)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("kind", ["png", "png 16", "tiff lzw", "tiff tiles"])
def test_a_compressed_file_with_a_hole_in_it_is_named(tmp_path, kind):
    FILES[kind][0](path := tmp_path / "frame 7")
    data = path.read_bytes()
    path.write_bytes(data[:2000] + b"\xff" * 2000 + data[4000:])
    with pytest.raises(InputError, match="frame 7"):
        read_image(path)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"keep_rgb": True}])
@pytest.mark.parametrize("padding", [b"", bytes(100)])
def test_a_colour_jpeg_gives_its_luma(tmp_path, options, padding):
    Image.fromarray(RGB // 2 + 64).save(path := tmp_path / "a.jpg", **options)
    expected = np.array(Image.open(path).convert("L"), int)
    path.write_bytes(path.read_bytes() + padding)
    assert np.abs(read_image(path) - expected).max() <= 1


def test_a_photo_is_turned_as_a_viewer_shows_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "turned.jpg", exif=exif)
    Image.fromarray(GREY).save(tmp_path / "plain.jpg")
    turned = np.rot90(read_image(tmp_path / "plain.jpg"), -1)
    np.testing.assert_array_equal(read_image(tmp_path / "turned.jpg"), turned)


@pytest.mark.usefixtures("either_size")
@pytest.mark.parametrize("kind", [*FILES, "jpeg"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_truncated_file_is_named(tmp_path, kind, kept):
    write = pillow(GREY, "JPEG") if kind == "jpeg" else FILES[kind][0]
    write(path := tmp_path / "frame 7")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="frame 7"):
        read_image(path)


def test_the_rows_before_a_cut_can_still_be_read(tmp_path):
    np.save(path := tmp_path / "strip.npy", GREY)
    path.write_bytes(path.read_bytes()[: -75 * 10 + 3])
    whole, lost = open_bands(path)
    np.testing.assert_array_equal(whole.read(), GREY[:86])
    assert lost.rows == 10


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (GREY / 255, "not whole grey levels"),
        (GREY.astype(np.int16) - 9, "not whole grey levels"),
        (np.full((9, 9), np.nan), "not whole grey levels"),
        (np.zeros(9, np.uint8), "of shape"),
        (np.zeros((9, 9), object), "of shape"),
        (np.zeros((0, 9), np.uint8), "no pixels"),
        (np.zeros((1, 200_000), np.uint8), "the limit is 131,072"),
    ],
)
def test_arrays_that_are_no_image_are_refused(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        read_image(tmp_path / "a.npy")


def test_a_size_past_the_limit_is_refused_from_the_header(tmp_path):
    Image.fromarray(GREY).save(path := tmp_path / "a.png")
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    with pytest.raises(InputError, match="10,000,000,000 pixels"):
        open_bands(path)


@pytest.mark.parametrize("name", ["strip.tif", "strip.npy"])
def test_a_huge_file_streams_in_bounded_memory(tmp_path, name):
    create = tifffile.memmap if name.endswith("tif") else np.lib.format.open_memmap
    strip = create(
        tmp_path / name, mode="r+" if name.endswith("tif") else "w+", shape=(100_000, 4096), dtype="u1"
    )
    strip[-1, -1] = 7
    strip.flush()
    tracemalloc.start()
    ends = [(len(frame), frame[-1, -1]) for frame in read_frames(tmp_path / name, threads=2)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(rows for rows, _ in ends) == 100_000 and ends[-1][1] == 7
    assert peak < 90e6


def test_folders_list_in_natural_order_without_stray_files(tmp_path):
    folder = tmp_path / "Bänder" / "钢卷 01"
    (folder / "old.png").mkdir(parents=True)
    for name in ("10.png", "2.png", "9.JPG", "Thumbs.db", "._2.png", "notes.txt", "old.png/1.tif"):
        (folder / name).touch()
    assert [path.name for path in image_files(folder)] == ["2.png", "9.JPG", "10.png"]
    assert len(image_files(tmp_path, recursive=True)) == 4
