import numpy as np
import pytest
from support.coils import defects, spec, verdict

from coilsight.grading.learning.encoding import Encoding
from coilsight.grading.learning.examples import Columns
from coilsight.grading.learning.model import CoilModel
from coilsight.grading.learning.scorers import Encoder


@pytest.mark.parametrize(("severity", "expected"), [("low", "pass"), ("High", "fail"), ("critical", "hold")])
def test_a_model_holds_a_coil_with_a_text_that_it_never_saw(severity, expected):
    encoding = Encoding(Columns([], {"severity": ["high", "low"]}), [], [], slots=1)
    fails_on_high = Encoder(encoding, weights=np.array([0, 10, 0, -5.0]))
    model = CoilModel(spec(), "linear", fails_on_high, miss_cost=1)
    assert verdict(defects({"severity": severity}), model)["verdict"] == expected


def test_weights_that_do_not_fit_the_columns_are_refused_on_loading():
    encoding = Encoding(Columns(["area_mm2"], {}), [0.0], [1.0], slots=2)
    entries = Encoder(encoding, weights=np.zeros(5)).entries()
    assert Encoder.from_entries(entries).encoding == encoding
    with pytest.raises(ValueError, match="weights do not fit"):
        Encoder.from_entries(entries | {"weights.npy": np.zeros(4)})
