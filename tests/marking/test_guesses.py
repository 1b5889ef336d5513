import pytest

from coilsight import InputError
from coilsight.marking.guesses import Line, LineGuess, decide
from coilsight.marking.patterns import parse_pattern
from coilsight.marking.strips import LineBox


def line(forwards, backwards=None, upright=20.0, row=0, col=0):
    return Line(LineBox(row, col, 100, 20, 0), LineGuess(forwards, backwards or {}, upright))


def reading(lines, *patterns, upright=False):
    shapes = [parse_pattern(pattern) for pattern in patterns]
    return decide(lines, shapes, min_confidence=0.9, min_characters=3, upright=upright)


def test_lines_are_joined_from_the_top_whichever_way_up():
    assert reading([line({"B27": 1}, row=30), line({"123": 1})]).text == "123 B27"
    assert reading([line({}, {"B27": 1}, -20), line({}, {"123": 1}, -20, row=30)]).text == "123 B27"


def test_a_pattern_settles_a_doubt_but_does_not_overrule_a_clear_character():
    doubtful, clear = [line({"4712": 0.6, "471Z": 0.4})], [line({"4712": 0.01, "471Z": 0.99})]
    assert reading(doubtful).reason == "uncertain"
    assert reading(doubtful, "9999").text == "4712"
    assert reading(doubtful, "9999", "999A").text == ""
    assert reading(clear, "9999").reason == "fits no pattern"


def test_only_a_pattern_tells_o_from_zero():
    assert reading([line({"C04I7": 1})], "CA999").text == "CO417"


def test_overlapping_patterns_count_once():
    lines = [line({"4712": 0.5, "471Z": 0.01})]
    assert reading(lines, "9999", "9999", "XXXX").confidence <= reading(lines, "9999").confidence


def test_a_code_that_is_another_upside_down_needs_more_than_the_fonts_word():
    symmetric = line({"6099": 1}, {"6609": 1}, upright=6)
    assert reading([symmetric], "9999").reason == "could be upside down"
    assert reading([symmetric], upright=True).text == "6099"
    assert reading([symmetric, line({"47": 1}, row=30)]).text == "6099 47"
    assert reading([line({"6009": 1}, {"6009": 1}, upright=0)]).text == "6009"
    assert reading([line({"6099": 1}, {}, upright=30)], "9999").text == ""


def test_a_hidden_character_is_not_dropped_to_fit_a_shorter_pattern():
    assert reading([line({"4712?": 0.55, "4712": 0.45})], "9999", "99999").text == ""


def test_an_illegible_line_is_not_dropped_to_fit_a_shorter_pattern():
    assert reading([line({"4712": 1}), line({"?7": 1}, row=30)], "9999", "9999 XX").text == ""


def test_other_text_is_passed_over_but_two_codes_are_refused():
    assert reading([line({"HEAT": 1}), line({"4712": 1}, row=30)], "9999").text == "4712"
    assert reading([line({"4713": 1}), line({"4712": 1}, row=30)], "9999").text == ""


def test_lines_of_different_markings_are_not_joined():
    assert reading([line({"123": 1}), line({"B27": 1}, row=30, col=400)], "999 XXX").text == ""


@pytest.mark.parametrize("pattern", ["", " ", "99#9", "9{5}"])
def test_a_bad_pattern_is_explained(pattern):
    with pytest.raises(InputError, match="9 for a digit"):
        parse_pattern(pattern)


def test_a_hidden_character_counts_only_where_a_pattern_has_room_for_it():
    perhaps_longer = [line({"4712": 0.8, "4712?": 0.2})]
    assert reading(perhaps_longer, "9999").text == "4712"
    assert reading(perhaps_longer, "9999", "99999").text == ""
    assert reading([line({"4712": 0.8, "471?": 0.2})], "9999").text == ""
    assert reading([line({"4712": 0.1, "4712?": 0.9})], "9999").text == ""


def test_without_a_pattern_a_ring_is_a_zero_only_in_a_number():
    assert reading([line({"00470": 0.7, "O0470": 0.3})]).text == "00470"
    assert reading([line({"C0470": 0.7, "CO470": 0.3})]).text == ""
    assert reading([line({"00470": 0.3, "O0470": 0.7})]).text == ""
