"""Kill `coilsight serve` outright at random moments while it is used, and check that nothing was lost.

python benchmarks/line_kills.py [--kills 50] [--seed 0]
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.kills import Promises, check, kill_once


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng, promises, start_s = random.Random(options.seed), Promises(), 0.0
    with tempfile.TemporaryDirectory() as name:
        for number in range(1, options.kills + 1):
            if number % 5:
                began, after_s = time.monotonic(), rng.uniform(0, 3)
                kill_once(Path(name), number, promises, after_s)
                start_s = time.monotonic() - began - after_s
            else:  # Late in the start, when the last run's coil is being recovered.
                kill_once(Path(name), number, promises, start_s * rng.uniform(0.7, 1), while_starting=True)
        interrupted = check(Path(name), promises)
    print(
        f"{options.kills} kills lost none of {len(promises.finished)} coils, {len(promises.labels)} labels and "
        f"{len(promises.acknowledged)} acknowledgements; {interrupted} interrupted coils each show a gap"
    )


if __name__ == "__main__":
    main()
