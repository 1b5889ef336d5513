import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest
import tifffile
from polars.testing import assert_frame_equal
from support.coils import spec
from support.spots import save, save_frames, spot_model, spotted, strip, true_class

import coilsight
from coilsight import CoverageWarning, InputError
from coilsight.imaging.edge_detector import EdgeDetector
from coilsight.io.sources import find_coils
from coilsight.schema import COILS, DEFECTS, GAPS
from coilsight.workflows import inspect_coils
from coilsight.workflows.inspection_model import InspectionModel

BOX = ["row", "col", "height_px", "width_px"]


def inspect_with_gaps(*arguments, **options):
    with pytest.warns(UserWarning) as caught:
        result = coilsight.inspect(*arguments, **options)
    assert caught[-1].category is CoverageWarning
    return result


def test_frames_in_natural_order_give_the_table_of_the_whole_strip(tmp_path):
    pixels = spotted(900)
    folder = save_frames(tmp_path / "Bänder" / "钢卷 01", pixels, first=2)
    (folder / "Thumbs.db").write_bytes(b"stray")
    result = coilsight.inspect(folder, coil="00470", side="bottom", pixel_size="0.25,0.5")
    expected = coilsight.detect(pixels, pixel_size=(0.25, 0.5))
    assert len(expected) > 100
    assert_frame_equal(result.defects.drop("coil", "side", "camera"), expected.drop("coil", "side", "camera"))
    assert result.coils.rows() == [("00470", 0.45, 128, "bottom", 1)]
    assert (result.coils.schema, result.gaps.schema, len(result.gaps)) == (COILS, GAPS, 0)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_faint_spot_in_sixteen_bits_is_found(tmp_path, name):
    pixels = np.full((200, 200), 2000, np.uint16)
    pixels[50:60, 80:90] = 1900
    result = coilsight.inspect(save(tmp_path / name, pixels))
    assert result.defects.select(BOX).rows() == [(49, 79, 12, 12)]
    assert result.defects["down_m"].is_null().all() and result.coils["length_m"].is_null().all()


def test_the_same_scene_at_any_depth_gives_the_same_defects(tmp_path):
    scene = spotted()
    for name, pixels in {"8": scene, "low": scene * np.uint16(16), "high": scene * np.uint16(256)}.items():
        save(tmp_path / f"{name}.png", pixels)
    result = coilsight.inspect(tmp_path)
    first, *others = (part.select(BOX).rows() for part in result.defects.partition_by("coil"))
    assert others == [first, first]
    assert result.settings["Bit depth"] == "8 to 16, inferred"


def test_a_pit_near_each_corner_of_an_odd_image_is_found(tmp_path):
    pixels = np.full((1999, 8191), 120, np.uint8)
    corners = [(row, col) for row in (3, 1993) for col in (3, 8185)]
    for row, col in corners:
        pixels[row : row + 3, col : col + 3] = 40
    tifffile.imwrite(tmp_path / "a.tif", pixels)
    found = coilsight.inspect(tmp_path / "a.tif").defects.select(pl.col("row", "col") + 1)
    assert found.rows() == corners


def test_one_truncated_file_among_a_thousand_is_named_and_becomes_a_gap(tmp_path):
    save_frames(tmp_path, strip(8000, 128, [(100, 60), (7900, 60)]), rows=8)
    cut = tmp_path / "500.png"
    cut.write_bytes(cut.read_bytes()[:200])
    result = inspect_with_gaps(tmp_path, coil="C")
    assert result.gaps.select("from_row", "to_row").rows() == [(3992, 4000)]
    assert "500.png" in result.gaps["reason"][0] and "500.png" in result.notes[0]
    assert result.defects["row"].to_list() == [99, 7899]
    assert result.coils["coverage"][0] == pytest.approx(0.999)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: path.unlink(), "1 frame lost before 3.png"),
        (lambda path: path.write_bytes(b""), "it is empty"),
        (lambda path: save(path, strip(30, 40)), "40 px wide"),
        (lambda path: save(path, strip(100).astype(np.uint16)), "uint16, unlike"),
    ],
)
def test_a_frame_that_is_lost_or_unfit_is_a_gap_and_later_positions_stay_right(tmp_path, spoil, reason):
    spoil(save_frames(tmp_path / "in", strip(400, spots=[(50, 50), (230, 99)])) / "2.png")
    result = inspect_with_gaps(tmp_path / "in", tmp_path / "out", coil="C", pixel_size=1)
    assert result.gaps.select("from_row", "to_row", "from_m", "to_m").rows() == [(100, 200, 0.1, 0.2)]
    assert reason in result.gaps["reason"][0]
    assert result.defects["down_m"].to_list() == [0.054, 0.234]
    assert result.coils.select("length_m", "coverage").rows() == [(0.4, 0.75)]


def test_an_unreadable_image_is_an_unseen_coil_and_alone_an_error(tmp_path):
    save(tmp_path / "in" / "good.png", strip())
    (bad := tmp_path / "in" / "bad.png").write_text("no image")
    result = inspect_with_gaps(tmp_path / "in", tmp_path / "out", pixel_size=1)
    assert result.coils.select("coil", "length_m", "coverage").rows() == [("bad", None, 0), ("good", 0.2, 1)]
    assert result.gaps["coil"].to_list() == ["bad"] and result.defects.is_empty()
    with pytest.raises(InputError, match=r"bad\.png"):
        coilsight.inspect(bad)


def test_an_archive_merges_the_sides_of_each_coil(tmp_path):
    save_frames(tmp_path / "A" / "top", strip(400, spots=[(50, 46)]))
    save_frames(tmp_path / "A" / "bottom", strip(300, spots=[(20, 202)]))
    save_frames(tmp_path / "B" / "bottom", strip(200))
    result = inspect_with_gaps(tmp_path, tmp_path / "out", archive=True, pixel_size=1, mirrored="bottom")
    assert result.coils.rows() == [("A", 0.4, 256, "both", 0.75), ("B", 0.2, 256, "bottom", 1)]
    assert result.defects.select("side", "defect", "cross_mm").rows() == [("top", 1, 50), ("bottom", 2, 50)]
    assert result.gaps.rows() == [("A", "bottom", 300, 400, 0.3, 0.4, "ends before the other side")]


def test_a_back_lit_finding_is_a_hole_on_both_sides_but_inspects_neither(tmp_path):
    light = np.full((200, 256), 4, np.uint8)
    light[:, :20] = light[:, -20:] = light[90:96, 120:126] = 255
    save(tmp_path / "A" / "both" / "1.png", light)
    save(tmp_path / "A" / "top" / "1.png", strip(spots=[(20, 40)]))
    result = coilsight.inspect(tmp_path, tmp_path / "out", archive=True, model=spot_model())
    assert result.defects.select("side", "class", "p_hole").rows() == [("top", "pit", 0), ("both", "hole", 1)]
    assert result.coils["sides"].to_list() == ["top"]
    with pytest.warns(UserWarning, match="only holes"):
        alone = coilsight.inspect(
            tmp_path / "A" / "both", tmp_path / "alone", backlit=True, model=spot_model()
        )
    assert alone.defects["side"].to_list() == ["both"]
    assert "neither surface was inspected" in (tmp_path / "alone" / "report.html").read_text(encoding="utf-8")
    no_pits = spec({"measure": "count", "where": {"class": "pit"}, "max": 0})
    assert coilsight.grade(tmp_path / "alone", no_pits).verdicts["verdict"].to_list() == ["hold"]


def test_a_calibration_image_removes_a_weak_column(tmp_path):
    gain = np.where(np.arange(256) == 100, 0.7, 1)
    blank = save(tmp_path / "blank.png", (strip(seed=1) * gain).astype(np.uint8))
    frame = save(tmp_path / "in" / "a.png", (strip(spots=[(50, 30)]) * gain).astype(np.uint8))
    assert len(coilsight.inspect(frame).defects) == 2
    assert coilsight.inspect(frame, tmp_path / "out", calibration=blank).defects["col"].to_list() == [29]


def test_a_saved_model_classifies_and_drops_what_is_surely_harmless(tmp_path):
    pixels = spotted(seed=5)
    frame, model = save(tmp_path / "a.png", pixels), spot_model((0.5, 0.5))
    model.save(tmp_path / "line.model")
    defects = coilsight.inspect(frame, model=tmp_path / "line.model").defects
    assert defects.columns[:18] == [*DEFECTS, "class", "confidence", "p_none", "p_pit", "p_scale"]
    truth = pl.Series([true_class(pixels, *at) for at in defects.select("row", "col").rows()])
    assert (defects["class"] == truth).mean() > 0.9
    every = model.decide(coilsight.detect(pixels, pixel_size=0.5))
    assert (every["p_none"] >= 0.95).any()
    assert defects.select(BOX).rows() == every.filter(pl.col("p_none") < 0.95).select(BOX).rows()
    kept = coilsight.inspect(frame, model=model, min_confidence=0).defects
    assert len(kept) == len(every) and "none" not in kept["class"]
    with pytest.raises(InputError, match=r"trained at 0\.5 x 0\.5 mm"):
        coilsight.inspect(frame, model=model, pixel_size=(0.5, 1))


def test_a_model_without_a_pixel_size_decides_the_same_at_any(tmp_path):
    frame = save(tmp_path / "a.png", spotted())
    plain, sized = (
        coilsight.inspect(frame, model=spot_model(), pixel_size=size) for size in (None, (0.25, 1))
    )
    metric = DEFECTS.names()[8:]
    assert_frame_equal(plain.defects.drop(metric), sized.defects.drop(metric))
    expected = coilsight.inspect(frame, pixel_size=(0.25, 1)).defects.join(sized.defects, on=BOX, how="semi")
    assert_frame_equal(sized.defects.select(metric), expected.select(metric))


def test_a_model_for_features_that_are_gone_is_refused():
    entries = spot_model().entries()
    entries["recogniser.json"]["features"][0] = "retired"
    with pytest.raises(InputError, match="feature 'retired'"):
        InspectionModel.from_entries(entries)


def test_results_do_not_depend_on_threads_or_batches(tmp_path, monkeypatch):
    for number in range(12):
        save(tmp_path / "in" / f"{number}.png", spotted(128, 256, seed=number))
    one = coilsight.inspect(tmp_path / "in", tmp_path / "one", model=spot_model(), threads=1)
    monkeypatch.setattr(inspect_coils, "_BATCH_CANDIDATES", 5)
    shares = []
    many = coilsight.inspect(
        tmp_path / "in",
        tmp_path / "many",
        model=spot_model(),
        threads=3,
        progress=lambda _, done: shares.append(done),
    )
    assert_frame_equal(one.defects, many.defects)
    assert many.coils["coil"].to_list() == [str(number) for number in range(12)]
    assert shares[:-1] == sorted(shares[:-1]) and shares[-2] == 1
    one_page, many_page = (result.files["report"].read_text().split("<main>")[1] for result in (one, many))
    assert one_page == many_page


def test_one_coil_can_be_sent_to_another_process_and_back(tmp_path):
    coils = find_coils([save(tmp_path / "a.png", spotted())]).coils
    job = coils, inspect_coils.Settings(EdgeDetector(), spot_model(), gallery=2)
    sent = pickle.loads(pickle.dumps(inspect_coils.inspect_coils(*pickle.loads(pickle.dumps(job)))))
    assert_frame_equal(sent.defects[0], inspect_coils.inspect_coils(*job).defects[0])
    assert len(sent.gallery.crops) == 4


def test_arrays_held_do_not_grow_with_the_strip(tmp_path, monkeypatch):
    monkeypatch.setattr("coilsight.io.bands.BAND_BYTES", 1 << 19)
    monkeypatch.setattr(inspect_coils, "_BATCH_CANDIDATES", 500)
    piece = spotted(1024, 1024)

    def peak(name, count):
        np.save(tmp_path / f"{name}.npy", np.tile(piece, (count, 1)))
        tracemalloc.start()
        defects = coilsight.inspect(tmp_path / f"{name}.npy", tmp_path / name, threads=1).defects
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most - defects.estimated_size()

    peak("warm", 1)
    assert peak("long", 50) < peak("short", 5) + 2e6


def test_earlier_results_are_replaced_only_when_asked(tmp_path):
    frame, out = save(tmp_path / "=1+1.png", strip(spots=[(50, 50)])), tmp_path / "out"
    result = coilsight.inspect(frame, out)
    assert "'=1+1" in (out / "defects.csv").read_text()
    assert coilsight.read_table(out / "coils.csv")["coil"].to_list() == ["=1+1"]
    with pytest.raises(InputError, match="--overwrite"):
        coilsight.inspect(frame, out, parquet=True)
    coilsight.inspect(frame, out, parquet=True, overwrite=True)
    assert {path.name for path in out.iterdir()} == {
        "defects.parquet",
        "coils.parquet",
        "gaps.parquet",
        "report.html",
    }
    assert_frame_equal(pl.read_parquet(out / "defects.parquet"), result.defects)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_confidence": 0.5}, "needs a model"),
        ({"threshold": -1}, "threshold must be"),
        ({"bits": 12}, r"a\.png: bits is 12"),
        ({"mirrored": "left"}, "not 'left'"),
        ({"model": __file__}, "not a coilsight model"),
        ({"calibration": "absent.png"}, "cannot read .*absent"),
    ],
)
def test_bad_settings_are_explained_and_write_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        coilsight.inspect(save(tmp_path / "a.png", strip()), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
