from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest

from coilsight.marking.alphabet import SYMBOLS
from coilsight.marking.spelling import decode


@pytest.mark.parametrize("seed", range(5))
def test_decoding_sums_over_every_way_to_spell_a_text(seed):
    columns = np.zeros((3, len(SYMBOLS) + 1))
    columns[:, :3] = np.random.default_rng(seed).dirichlet([2, 2, 2], 3)
    expected = defaultdict(float)
    for path in product(range(3), repeat=3):
        text = "".join(SYMBOLS[output - 1] for output, _ in groupby(path) if output)
        expected[text] += columns[range(3), path].prod()
    assert {text: share for text, share in decode(columns).items() if share} == pytest.approx(expected)
