import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from coilsight import limits

LIMITS = {name: value for name, value in vars(limits).items() if name.startswith("MAX_")}
TESTS = Path(__file__).parent


def test_the_page_states_every_limit():
    page = (TESTS.parent / "docs" / "limits.md").read_text(encoding="utf-8")
    rows = re.findall(r"([^|]*)\| ([\d,]+) \| `(\w+)` \|", page)
    assert {name: int(value.replace(",", "")) for _, value, name in rows} == LIMITS
    for what, _, name in rows:
        if size := re.search(r"\((\d+) ([MG])iB\)", what):
            assert int(size[1]) << {"M": 20, "G": 30}[size[2]] == LIMITS[name]
    assert f"{csv.field_size_limit():,} characters" in page


def test_nesting_is_counted_exactly():
    def nested(levels):
        return json.loads("[" * levels + "]" * levels)

    limits.check_nesting(nested(limits.MAX_NESTING), "a.json")
    with pytest.raises(ValueError, match=r"a\.json is nested"):
        limits.check_nesting(nested(limits.MAX_NESTING + 1), "a.json")


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_input_past_each_limit_is_refused_in_little_memory_and_time(tmp_path):
    program = [sys.executable, "-P", TESTS / "support" / "past_limits.py", tmp_path]
    run = subprocess.run(program, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr[-2000:]
    refusals = json.loads(run.stdout)
    assert {limit for limit, *_ in refusals} == set(LIMITS)
    for limit, path, message, processor_s in refusals:
        assert message.startswith(path), message
        assert re.search(f"limit (is|of) {LIMITS[limit]:,}", message), message
        assert processor_s < 10
