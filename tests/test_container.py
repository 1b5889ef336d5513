import json

import numpy as np
import pytest
from support.damage import (
    REFUSED,
    accepted,
    damaged_bytes,
    damaged_documents,
    damaged_zips,
    outcome,
    unzipped,
    zipped,
)

from coilsight.container import read_model, write_model
from coilsight.errors import InputError
from coilsight.io.specs import read_standard

ENTRIES = {
    "about.json": {"classes": ["hole", "none"], "threshold": 12.5},
    "part/weights.npy": np.arange(6.0).reshape(2, 3),
    "part/offsets.npy": np.arange(6.0)[::-1].reshape(2, 3),
    "trees.txt": "tree",
    "network.onnx": b"\x08\x01",
}


def read(path):
    return read_model(path, {"table": dict})


@pytest.fixture
def saved(tmp_path):
    write_model(tmp_path / "a.model", "table", ENTRIES)
    return (tmp_path / "a.model").read_bytes()


def test_a_damaged_model_is_read_exactly_or_refused(tmp_path, saved):
    entries = unzipped(saved)
    manifests = damaged_documents(json.loads(entries["manifest.json"]), 120)
    contents = [
        saved,
        zipped({"part/": b""} | entries),
        *damaged_bytes(saved, 300),
        *(zipped(entries | {"manifest.json": json.dumps(manifest)}) for manifest in manifests),
    ]
    models = accepted(read, tmp_path / "a.model", contents)
    assert len(models) >= 2
    for model in models:
        np.testing.assert_equal(model, ENTRIES)


def test_an_entry_that_is_edited_missing_or_swapped_is_refused(tmp_path, saved):
    edits = damaged_documents(ENTRIES["about.json"], 60)
    edited = [zipped(unzipped(saved) | {"about.json": json.dumps(edit)}) for edit in edits]
    assert accepted(read, tmp_path / "a.model", [*edited, *damaged_zips(saved)]) == []


@pytest.mark.parametrize(
    "error", [InputError("too few classes"), AttributeError("one\ntwo"), KeyError("a.npy")]
)
def test_what_a_builder_raises_is_one_line_about_the_file(tmp_path, saved, error):
    def build(entries):
        raise error

    assert outcome(lambda path: read_model(path, {"table": build}), tmp_path / "a.model", saved) is REFUSED


def test_half_a_model_is_not_taken_for_toml(tmp_path, saved):
    (tmp_path / "a.model").write_bytes(saved[:200])
    with pytest.raises(InputError, match="model, or is damaged"):
        read_standard(tmp_path / "a.model")
