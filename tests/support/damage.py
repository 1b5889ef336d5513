"""Seeded damage to files and documents, and the one way in which a reader may refuse it."""

import copy
import io
import random
import warnings
import zipfile

from coilsight.errors import InputError

REFUSED = object()
_DROP = object()
_WRONG = (_DROP, "", "text", True, -1, 0.5, 10**30, 10**400, float("nan"), [], [[1]], {}, {"a": 1})


def damaged_bytes(data, count, start=0):
    """Copies of `data` that are cut short, have a bit flipped, a byte replaced or a few bytes missing."""
    generator = random.Random(len(data))
    for turn in range(count):
        at = generator.randrange(start, len(data))
        head, byte, tail = data[:at], data[at], data[at + 1 :]
        yield [
            head,
            head + bytes([byte ^ 1 << generator.randrange(8)]) + tail,
            head + bytes([generator.choice(b'\0\xff\n",;.-9 <[')]) + tail,
            head + tail[generator.randrange(4) :],
        ][turn % 4]


def damaged_documents(document, count, *, more=()):
    """Copies of nested dictionaries and lists, each with one field dropped or of another type or size."""
    changes = [(place, value) for place in _places(document) for value in (*_WRONG, *more)]
    for (*parents, key), value in random.Random(0).sample(changes, min(count, len(changes))):
        changed = holder = copy.deepcopy(document)
        for parent in parents:
            holder = holder[parent]
        if value is _DROP:
            del holder[key]
        else:
            holder[key] = value
        yield changed


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (key,)
        yield from ((key, *inner) for inner in _places(node[key]))


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def damaged_zips(data):
    """Sound zip files that lack one entry of `data`, or have it swapped with the next."""
    entries = unzipped(data)
    names = list(entries)
    for name, other in zip(names, [*names[1:], names[0]], strict=True):
        yield zipped({kept: entries[kept] for kept in names if kept != name})
        yield zipped(entries | {name: entries[other], other: entries[name]})


def outcome(read, path, content, *, blamed=None):
    """What `read` makes of a file with this content, or REFUSED for one short line that names the file."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    try:
        with warnings.catch_warnings(action="ignore"):
            return read(path)
    except InputError as error:
        message = str(error)
    assert str(blamed or path) in message
    assert len(message.splitlines()) == 1
    assert 10 < len(message.replace(str(path), "")) < 1000, message
    return REFUSED


def accepted(read, path, contents, **options):
    """The results for those `contents` that are not refused. Some must be, or the damage proves nothing."""
    results = [outcome(read, path, content, **options) for content in contents]
    kept = [result for result in results if result is not REFUSED]
    assert len(kept) < len(results)
    return kept
