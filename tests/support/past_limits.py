"""Run as a program: read files that are past each limit, in little memory and time, and print the refusals."""

import gzip
import json
import os
import resource
import struct
import sys
import time
import zipfile
import zlib
from pathlib import Path

os.environ |= {
    "POLARS_MAX_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}  # Each thread's stack counts as memory.
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))


def sparse(path, size, start=b"coil,class\n" + b"A,hole\n" * 200_000):
    path.write_bytes(start)
    os.truncate(path, size)


def png_header(path, rows, width):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, rows, 8, 0, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"")) + chunk(b"IEND", b""))


def zip_of(path, entries=1, claimed_size=0):
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(entries):
            archive.writestr(str(number), b"")
        archive.infolist()[0].file_size = claimed_size


def stray_cell(path, cell):
    import xlsxwriter

    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "coil")
        sheet.write(cell, "x")


def cases():
    """For each limit: a file's name, how to write it, and how to read it."""
    import numpy as np
    import polars as pl
    import tifffile

    from coilsight import limits
    from coilsight.container import read_model
    from coilsight.io.annotations.folder import read_annotations
    from coilsight.io.idx import read_idx
    from coilsight.io.images import read_image
    from coilsight.io.markings import read_schedule
    from coilsight.io.profiles import load_profile
    from coilsight.io.tables import read_table

    def text(content):
        return lambda path: path.write_text(content)

    def headers(count):
        return ",".join(f"c{number}" for number in range(count)) + "\n"

    def labels(path):
        png_header(path.with_name("a.png"), 8, 8)
        read_annotations(path.parent)

    def model(path):
        read_model(path, {})

    def long_parquet(path):
        pl.select(pl.repeat(None, limits.MAX_TABLE_ROWS + 1)).write_parquet(path, row_group_size=1 << 22)

    def many_channels(path):
        tifffile.imwrite(path, np.zeros((8, 8, 5), np.uint8), photometric="minisblack", planarconfig="contig")

    too_large, deep = limits.MAX_EXPANDED_BYTES + 1, limits.MAX_NESTING + 1
    return {
        "MAX_WIDTH_PX": [("a.png", lambda path: png_header(path, 1, limits.MAX_WIDTH_PX + 1), read_image)],
        "MAX_DECODED_PIXELS": [("a.png", lambda path: png_header(path, 100_000, 100_000), read_image)],
        "MAX_CHANNELS": [("a.tif", many_channels, read_image)],
        "MAX_MASK_PIXELS": [("a_mask.png", lambda path: png_header(path, 8200, 8200), labels)],
        "MAX_TABLE_BYTES": [("a.csv", lambda path: sparse(path, limits.MAX_TABLE_BYTES + 1), read_table)],
        "MAX_TABLE_ROWS": [("a.parquet", long_parquet, read_table)],
        "MAX_TABLE_COLUMNS": [("a.csv", text(headers(limits.MAX_TABLE_COLUMNS + 1)), read_table)],
        "MAX_TABLE_CELLS": [
            ("a.csv", text(headers(5000) + "1\n" * rows), read_table) for rows in (410_000, 10**6)
        ],
        "MAX_WORKBOOK_CELLS": [("a.xlsx", lambda path: stray_cell(path, "XFD1048576"), read_table)],
        "MAX_EXPANDED_BYTES": [
            ("a.xlsx", lambda path: zip_of(path, claimed_size=too_large), read_table),
            ("a.model", lambda path: zip_of(path, claimed_size=too_large), model),
            (
                "idx3.gz",
                lambda path: path.write_bytes(gzip.compress(b"\0\0\x08\x03" + b"\xff" * 12)),
                read_idx,
            ),
        ],
        "MAX_ZIP_ENTRIES": [("a.model", lambda path: zip_of(path, limits.MAX_ZIP_ENTRIES + 1), model)],
        "MAX_LABEL_BYTES": [("a.json", lambda path: sparse(path, limits.MAX_LABEL_BYTES + 1), labels)],
        "MAX_SCHEDULE_BYTES": [
            ("a.txt", lambda path: sparse(path, limits.MAX_SCHEDULE_BYTES + 1), read_schedule)
        ],
        "MAX_SETTINGS_BYTES": [
            ("a.toml", lambda path: sparse(path, limits.MAX_SETTINGS_BYTES + 1), load_profile)
        ],
        "MAX_NESTING": [
            ("a.toml", text("a = " + "[" * deep + "]" * deep), load_profile),
            ("a.toml", text("a = " + "[" * 100_000), load_profile),
            ("a.toml", text("a." * 100_000 + "a = 1"), load_profile),
            ("a.json", text("[" * deep + "]" * deep), labels),
            ("a.json", text("[" * 100_000), labels),
            ("a.xml", text("<a>" * 20_000 + "</a>" * 20_000), labels),
            ("a.yaml", text("names: " + "[" * deep + "]" * deep), labels),
        ],
    }


def main(root):
    from coilsight.errors import InputError

    refusals = []
    for limit, files in cases().items():
        for number, (name, write, read) in enumerate(files):
            path = Path(root, f"{limit}-{number}", name)
            path.parent.mkdir()
            write(path)
            began, message = time.process_time(), "it was accepted"
            try:
                read(path)
            except InputError as error:
                message = str(error)
            refusals.append([limit, str(path), message, time.process_time() - began])
            path.unlink()
    print(json.dumps(refusals))


if __name__ == "__main__":
    main(sys.argv[1])
