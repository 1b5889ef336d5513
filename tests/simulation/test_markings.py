import numpy as np
import pytest
from PIL import ImageFont

from coilsight import InputError
from coilsight.marking.alphabet import CHARACTERS, SEPARATORS
from coilsight.marking.examples import make_examples
from coilsight.simulation.marking_faces import Fonts
from coilsight.simulation.marking_fonts import HELD_OUT, TRAINING, font_files
from coilsight.simulation.marking_glyphs import MATRIX, STROKES
from coilsight.simulation.markings import draw_marking, training_marking


def test_every_character_has_built_in_shapes():
    assert set(STROKES) == set(MATRIX) == set(CHARACTERS + SEPARATORS)
    assert {len(form) for forms in MATRIX.values() for form in forms.split("|")} == {7}


def test_a_seed_fixes_the_training_examples():
    def examples():
        rng = np.random.default_rng(1)
        return make_examples(rng, [training_marking(rng, Fonts()) for _ in range(25)])

    for one, other in zip(examples(), examples(), strict=True):
        np.testing.assert_array_equal(one, other)


def test_the_ink_of_an_outline_font_lies_in_the_true_box(tmp_path):
    (tmp_path / "font.ttf").write_bytes(ImageFont.load_default(20).font_bytes)
    (face,) = Fonts.load([tmp_path / "font.ttf"]).outlines
    marking = draw_marking(np.random.default_rng(3), ["H-4708"], style="print", face=face, wear=0, tilt=0.2)
    (box,), contrast = marking.boxes, np.abs(marking.pixels - np.median(marking.pixels))
    along, below = box.offset_of(*np.nonzero(contrast > 0.6 * contrast.max()))
    assert marking.texts == ["H4708"]
    assert np.ptp(along) == pytest.approx(box.length, rel=0.1)
    assert np.abs(below).max() == pytest.approx(box.height / 2, rel=0.15)


def test_the_truth_admits_what_cannot_be_seen():
    def texts(fault):
        return [
            "".join(draw_marking(np.random.default_rng(seed), ["470812"], fault=fault).texts)
            for seed in range(10)
        ]

    assert set(texts("blank")) == {""}
    assert set(texts("smeared")) == {"?"}
    assert sum("?" in text for text in texts("covered") + texts("cut")) > 10


def test_test_fonts_are_not_training_fonts_and_missing_ones_are_named(tmp_path):
    assert not TRAINING.keys() & HELD_OUT.keys()
    with pytest.raises(InputError, match="fonts-ocr-a"):
        font_files(TRAINING, tmp_path)
