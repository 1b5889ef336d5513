from dataclasses import replace

import numpy as np
import pytest
from support.markings import digit_tiles, printed

from coilsight.marking.characters import character_tile
from coilsight.marking.memory import PRESETS, Memory, MemorySettings


def answers(memory, pictures):
    return np.take(memory.classes, memory.probabilities(pictures).argmax(axis=1))


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_learns_a_font_and_survives_saving(name):
    memory = Memory(replace(PRESETS[name], familiar=0.5)).learn(*digit_tiles([24, 32, 48]))
    pictures, labels = digit_tiles([28, 64])
    np.testing.assert_array_equal(answers(Memory.from_entries(memory.entries()), pictures), labels)


def test_vigilance_sets_how_many_patterns_form():
    lax, strict = (
        Memory(MemorySettings(vigilance=level)).learn(*digit_tiles([16, 32, 48])) for level in (0, 1)
    )
    assert (len(lax.labels), len(strict.labels)) == (10, 30)


def test_a_new_character_is_unfamiliar_until_learned_and_erases_nothing():
    pictures, labels = digit_tiles([32])
    memory, new = Memory().learn(pictures, labels), character_tile(printed("W"))[None]
    assert answers(memory, new) == ["?"]
    memory.learn(new, ["W"])
    assert answers(memory, new) == ["W"]
    np.testing.assert_array_equal(answers(memory, pictures), labels)
