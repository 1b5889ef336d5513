"""One tiny model, trained once, from its export to its findings on a strip."""

import os
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from polars.testing import assert_frame_equal
from support.textured import grey, mark, texture, tiny_training

from coilsight import errors
from coilsight.errors import InputError, MissingExtraError
from coilsight.imaging.features import FEATURE_NAMES
from coilsight.imaging.findings import Findings
from coilsight.imaging.learned.looks import look
from coilsight.imaging.stream import Stream
from coilsight.io.annotations.dataset import Dataset, Label, LabelledImage
from coilsight.recognition.decision import Decision
from coilsight.runtime import open_network
from coilsight.workflows.inspection_model import InspectionModel
from coilsight.workflows.train_learned import (
    pooled_offsets,
    set_on_clean_images,
    split_for_validation,
    train_learned,
)

BOX = ["row", "col", "height_px", "width_px"]


@pytest.fixture(scope="module")
def model():
    return tiny_training()[0].model


def search(detector, pixels, frame_rows=10_000, **options):
    stream = Stream(detector, **options)
    found = [stream.feed(pixels[row : row + frame_rows]) for row in range(0, len(pixels), frame_rows)]
    return Findings.join([*found, stream.finish()])


def assert_shows(model, findings, labels, within=3):
    """The reported defects are the labels, each once."""
    table = model.classify(findings.defects).filter(model.is_kept(0))
    assert sorted(table["class"]) == sorted(label.name for label in labels)
    for label in labels:
        misfit = np.abs(table.select(BOX).to_numpy() - label.box).max(axis=1).min()
        assert misfit <= (within if label.name == "pit" else 24), label.box


def seamed_strip():
    """Marks on and beside the border of blocks at row 1024, and of tiles at column 640."""
    pixels = texture(1500, 1280, 99)
    places = [(1021, 100), (1024, 300), (1019, 637), (500, 638), (700, 640), (1040, 800), (1008, 900)]
    labels = [mark(pixels, "pit", *place, 6, 6) for place in places]
    return pixels, [
        *labels,
        mark(pixels, "scratch", 930, 1100, 200, 4),
        mark(pixels, "scratch", 1150, 638, 300, 4),
    ]


def test_a_few_dozen_images_teach_it_defects_of_a_few_pixels():
    result, _, reports = tiny_training()
    scores = result.summary()["validation"]
    assert scores["detection_rate"] > 0.8 and scores["mask_iou"] > 0.7
    assert scores["clean_images_flagged"] == 0
    assert list(dict(reports).items()) == [("Reading", 1), ("Training", 1), ("Calibrating", 1)]
    assert "28 images" in result.lines()[0]


def test_exported_and_trained_networks_agree(model):
    networks = tiny_training()[1]
    contrast = (seamed_strip()[0][896:1152, 576:1216] / 120 - 1)[None, None]
    with torch.no_grad():
        glanced = networks.glance(torch.from_numpy(contrast))
        wanted = networks.network(glanced[0])
        outline = networks.outliner(torch.from_numpy(contrast), wanted[2])
    got = open_network(model.detector.glance).run(None, {"contrast": contrast})
    got += open_network(model.detector.network).run(None, {"texture": got[0]})
    got += open_network(model.detector.outliner).run(None, {"contrast": contrast, "features": got[-1]})
    for ours, theirs in zip(got, [*glanced, *wanted, outline], strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-3, atol=1e-3)


def test_borders_of_tiles_leave_no_seams_or_doubles(model):
    pixels, labels = seamed_strip()
    findings = search(model.detector, grey(pixels))
    assert_shows(model, findings, labels)
    assert np.isfinite(findings.defects.select(FEATURE_NAMES).to_numpy()).all()
    assert findings.defects.select(model.detector.columns).sum_horizontal().to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(("frame_rows", "threads"), [(1, 1), (64, 2), (1000, 3)])
def test_frames_and_threads_change_nothing(model, frame_rows, threads):
    pixels = grey(seamed_strip()[0])
    whole = search(model.detector, pixels, threads=1).defects
    assert_frame_equal(
        search(model.detector, pixels, frame_rows, threads=threads).defects, whole, check_exact=True
    )


def test_skipping_clean_strip_loses_no_defect(model):
    pixels = texture(1100, 2048, 96)
    labels = [mark(pixels, "pit", *place, 6, 6) for place in [(3, 700), (500, 1021), (1022, 1900)]]
    labels.append(mark(pixels, "scratch", 300, 400, 500, 4))
    assert model.detector.skips
    for skips in (True, False):
        assert_shows(model, search(replace(model.detector, skips=skips), grey(pixels)), labels)
    contrast = (pixels[:1024, :1024] / 120 - 1).astype(np.float32)
    logits = look(model.detector.glance, model.detector.network, contrast, skips=True).logits
    assert 0.5 < np.mean(logits == logits.min()) < 1


def test_mirrored_looks_treat_a_mirrored_image_alike(model):
    pixels = texture(256, 320, 95)
    mark(pixels, "scratch", 40, 100, 150, 4)
    contrast = (pixels / 120 - 1).astype(np.float32)
    plain, mirrored = (
        look(model.detector.glance, model.detector.network, each, skips=False)
        for each in (contrast, np.ascontiguousarray(contrast[:, ::-1]))
    )
    np.testing.assert_allclose(plain.logits, mirrored.logits[:, ::-1], atol=1e-4)
    np.testing.assert_allclose(plain.reaches, mirrored.reaches[:, ::-1][..., [0, 3, 2, 1]], atol=1e-3)


def test_changed_light_and_bit_depth_give_the_same_defects(model):
    pixels, labels = seamed_strip()
    falling, vignette = np.linspace(1, 0.7, 1500)[:, None], 1 - 0.3 * np.linspace(-1, 1, 1280) ** 2
    assert_shows(model, search(model.detector, grey(0.6 * pixels * falling * vignette)), labels)
    assert_shows(model, search(model.detector, (pixels * 16).astype(np.uint16)), labels)


def test_a_long_scratch_is_one_row_and_is_seen_before_it_ends(model):
    pixels = texture(6500, 256, 98)
    label = mark(pixels, "scratch", 100, 120, 6300, 4)
    findings = search(model.detector, grey(pixels), 500)
    assert_shows(model, findings, [label])
    assert len(findings.passing)


def test_a_wandering_edge_and_a_blackout_are_no_defects(model):
    pixels = texture(1400, 512, 97)
    label = mark(pixels, "pit", 400, 300, 6, 6)
    pixels[np.arange(512) < 100 + 30 * np.sin(np.arange(1400) / 200)[:, None]] = 2
    pixels[1040:1048] = 0
    findings = search(model.detector, grey(pixels))
    assert_shows(model, findings, [label])
    assert findings.gaps.select("from_row", "to_row", "reason").rows() == [(1040, 1048, "dark")]


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (1030, 5)])
def test_odd_shapes_are_searched(model, shape):
    assert search(model.detector, grey(texture(*shape))).gaps.is_empty()


def test_too_many_candidates_are_a_gap(model, monkeypatch):
    monkeypatch.setattr("coilsight.imaging.learned.detector._LEAST_CANDIDATE_LIMIT", 3)
    monkeypatch.setattr("coilsight.imaging.learned.detector._PX_PER_CANDIDATE", 10**9)
    assert search(model.detector, grey(seamed_strip()[0])).gaps["reason"][0] == "flood of candidates"


def test_a_class_without_masks_is_measured_on_its_box(model):
    table = search(
        replace(model.detector, outlined=(False, False)), grey(seamed_strip()[0]), pixel_size=1
    ).defects
    pits = table.filter(table["p_pit"] > 0.5)
    assert len(pits) and (pits["area_mm2"] >= 0.7 * pits["height_px"] * pits["width_px"]).all()
    assert (
        pits.select(BOX).rows() != search(model.detector, grey(seamed_strip()[0])).defects.select(BOX).rows()
    )


def test_a_saved_model_is_the_same_and_a_damaged_one_is_named(model, tmp_path):
    model.save(tmp_path / "m")
    loaded, pixels = pickle.loads(pickle.dumps(InspectionModel.load(tmp_path / "m"))), grey(seamed_strip()[0])
    assert_frame_equal(*(one.classify(search(one.detector, pixels).defects) for one in (model, loaded)))
    replace(model, detector=replace(model.detector, network=b"broken")).save(tmp_path / "m")
    with pytest.raises(InputError, match="damaged"):
        InspectionModel.load(tmp_path / "m")


WATCHED_INSPECTION = """
import os, sys

class Watch:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            print("telemetry off:", os.environ.get("ORT_DISABLE_TELEMETRY"))

sys.meta_path.insert(0, Watch())
import coilsight
found = coilsight.inspect(sys.argv[1], model=sys.argv[2])
print(len(found.defects) > 0, [name for name in ("torch", "onnx") if name in sys.modules])
"""


def test_inspection_imports_no_pytorch_and_turns_telemetry_off_first(model, tmp_path):
    model.save(tmp_path / "m")
    Image.fromarray(grey(seamed_strip()[0][:600, :800])).save(tmp_path / "a.png")
    clean = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", WATCHED_INSPECTION, tmp_path / "a.png", tmp_path / "m"]
    said = subprocess.run(command, env=clean, capture_output=True, text=True, check=True).stdout
    assert said.splitlines() == ["telemetry off: 1", "True []"]


def described(*images):
    """A dataset without files, from (group, class or "") pairs."""
    made = (
        LabelledImage(Path(f"{number}.png"), (9, 9), (Label(name, 0, 0, 1, 1),) * bool(name), group)
        for number, (group, name) in enumerate(images)
    )
    return Dataset(Path("set"), tuple(made))


@pytest.mark.parametrize("seed", range(8))
def test_the_split_keeps_groups_whole_and_trains_on_every_class(seed):
    dataset = described(*((f"coil {n // 4}", "pit" * (n % 2)) for n in range(40)), ("coil 3", "rare"))
    training, validation = split_for_validation(dataset, seed)
    assert len(training) + len(validation) == 41
    assert not {image.group for image in training} & {image.group for image in validation}
    assert replace(dataset, images=training).classes == ["pit", "rare"]
    assert replace(dataset, images=validation).classes == ["pit"]


def test_what_cannot_be_trained_is_refused_before_any_work(monkeypatch):
    with pytest.raises(InputError, match="at least two images"):
        train_learned(described(("a", "pit"), ("b", ""), ("c", "")))
    enough = described(("a", "pit"), ("b", "pit"))
    for options, message in [
        ({"minutes": 0}, "minutes"),
        ({"steps": 0}, "step"),
        ({"false_alarms": 5}, "rate"),
    ]:
        with pytest.raises(InputError, match=message):
            train_learned(enough, **options)
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"'train' extra.*--detector edges"):
        train_learned(enough)


@pytest.mark.parametrize(
    ("worst_clean", "bolder", "limit"),
    [(0.8, False, 0.776), (0.8, True, 0.776), (0.3, False, 0.5), (0.3, True, 0.291), (0.01, True, 0.195)],
)
def test_clean_images_set_the_operating_point(worst_clean, bolder, limit):
    """Each of 100 clean images has a candidate, and 3 may alarm. No defect is less likely than 0.2."""

    def chances(sure):
        return np.column_stack([sure, 1 - sure])

    plain = Decision.fit(["pit", "none"], chances(np.linspace(0.2, 0.99, 200)), np.zeros(200))
    on_clean = chances(np.linspace(0, worst_clean, 100))
    rule = set_on_clean_images(plain, on_clean, np.arange(100), 100, bolder=bolder)
    rule = Decision.from_entries(rule.entries())
    assert rule.decide(chances(limit + np.array([0.02, -0.02]))).tolist() == [0, 1]
    assert rule.changed(false_alarms=None).price == 0


def test_a_class_that_few_held_out_pieces_show_shares_the_calibration_of_the_others():
    absent, rare, common, other = pooled_offsets(np.array([-3.0, -3.0, 1.0, 0.0]), np.array([0, 1, 300, 300]))
    assert absent == pytest.approx(0.5, abs=0.01)
    assert 0 < rare < absent
    assert (common, other) == pytest.approx((1, 0), abs=0.03)
