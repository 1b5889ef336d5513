import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coilsight.errors import InputError
from coilsight.recognition.splits import make_folds


@given(seed=st.integers(0, 999), coils=st.integers(2, 30))
def test_no_coil_is_on_both_sides_and_every_row_is_tested_once(seed, coils):
    random = np.random.default_rng(seed)
    truth, groups = random.integers(3, size=200), random.integers(coils, size=200).astype(str)
    folds = make_folds(truth, groups, seed=seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(200))
    assert all(len(test) and not set(groups[train]) & set(groups[test]) for train, test in folds)


@pytest.mark.parametrize("groups", [None, np.arange(225) % 40])
def test_a_rare_class_is_spread_over_the_folds(groups):
    truth = np.repeat([0, 1], [3, 222])
    assert max((truth[test] == 0).sum() for _, test in make_folds(truth, groups)) == 1


def test_one_group_cannot_be_split():
    with pytest.raises(InputError, match="one group"):
        make_folds(np.arange(4) % 2, ["A"] * 4)
