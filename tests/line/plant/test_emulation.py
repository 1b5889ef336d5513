import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.plant import program


def test_the_emulated_camera_in_a_network_of_its_own(tmp_path):
    """pylon is loaded only where it can reach no real camera."""
    program("mosquitto")
    isolated = [program("unshare"), "--map-root-user", "--net", "sh", "-c"]
    isolated += ['"$0" link set lo up && exec "$@"', program("ip")]
    if (trial := subprocess.run([*isolated, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"no network namespace can be made: {trial.stderr.strip()}")
    tests = Path(__file__).with_name("isolated_camera.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        f"--basetemp={tmp_path}/run",
        tests,
    ]
    result = subprocess.run(
        [*isolated, *command],
        env=os.environ | {"PYLON_CAMEMU": "2"},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout
