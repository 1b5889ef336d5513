"""The best limit on one measure, given what the other rules already decide."""

import math

import numpy as np
from numba import njit

from coilsight.grading.sets import Floats, Mask

EXPLORE, EXPLAIN, COST = range(3)
"""How a limit is scored: by how much it tells about the coils still undecided; by the likelihood of all verdicts,
if a broken rule nearly always fails a coil; or by the cost of the mistakes."""

_LEAST_NOISE = 0.01
_LEAST_PRECISION = 0.9


Tally = tuple[int, int, int, int]
"""The good and the bad coils that are passed, then the good and the bad ones that are failed."""


def tally(fails: Mask, bad: Mask) -> Tally:
    return tuple(np.bincount(2 * fails + bad, minlength=4).tolist())


@njit(cache=True, nogil=True)
def loss(counts: Tally, mode: int, miss_cost: float) -> float:
    """The cost of the mistakes, or minus the log likelihood of the verdicts."""
    passed_good, passed_bad, failed_good, failed_bad = counts
    if mode == COST:
        return failed_good + miss_cost * passed_bad
    low = min(max(passed_bad / max(passed_bad + passed_good, 1), _LEAST_NOISE), 1 - _LEAST_NOISE)
    high = max(failed_bad / max(failed_bad + failed_good, 1), _LEAST_PRECISION if mode == EXPLAIN else 0)
    high = min(max(high, low), 1 - _LEAST_NOISE)
    failed = failed_bad * math.log(high) + failed_good * math.log(1 - high)
    return -(failed + passed_bad * math.log(low) + passed_good * math.log(1 - low))


@njit(cache=True, nogil=True)
def best_cut(
    bad: Floats, good: Floats, others: Tally, mode: int, miss_cost: float
) -> tuple[float, float, float]:
    """Where to cut sorted values so that those above fail. Returns the loss, and the values on either side.

    `others` are the coils that this limit does not decide. A value of minus infinity never fails.
    """
    next_bad, next_good, value = len(bad) - 1, len(good) - 1, np.inf
    best, below, above = np.inf, -np.inf, np.inf
    took_bad = True
    while True:
        top_bad = bad[next_bad] if next_bad >= 0 else -np.inf
        top_good = good[next_good] if next_good >= 0 else -np.inf
        following = max(top_bad, top_good)
        # The best cut fails none, or lies after a bad coil and before a good one.
        if value == np.inf or (took_bad and top_good == following):
            counts = (
                others[0] + next_good + 1,
                others[1] + next_bad + 1,
                others[2] + len(good) - 1 - next_good,
                others[3] + len(bad) - 1 - next_bad,
            )
            score = loss(counts, mode, miss_cost)
            if score < best:
                best, below, above = score, following, value
        if following == -np.inf:
            return best, below, above
        value, took_bad = following, top_bad == following
        while next_bad >= 0 and bad[next_bad] == value:
            next_bad -= 1
        while next_good >= 0 and good[next_good] == value:
            next_good -= 1


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits in the middle half of a range."""
    middle, reach = (low + high) / 2, (high - low) / 4
    if not reach > 0:
        return middle
    coarsest = -math.ceil(math.log10(max(abs(middle), reach))) - 1
    for digits in range(coarsest, coarsest + 18):
        for number in (round(middle, digits), round(round(2 * middle, digits) / 2, digits + 1)):
            if abs(number - middle) <= reach:
                return number + 0.0
    return middle
