"""From each column's probabilities to the likeliest texts: a CTC prefix beam search."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from coilsight.marking.alphabet import SYMBOLS
from coilsight.marking.guesses import Texts

_BEAM = 12
_NEGLIGIBLE = 3e-4
_CODE_POINTS = np.array([0, *map(ord, SYMBOLS)], np.uint32)


def decode(columns: np.ndarray) -> Texts:
    """The likeliest texts, given each column's probabilities of a blank and of each symbol.

    A text's probability sums over the ways to spell it, where a symbol repeats only across a blank.
    """
    outputs, probabilities = _search(columns)
    texts = _CODE_POINTS[outputs].view(f"U{outputs.shape[1]}")[:, 0]
    return dict(zip(texts.tolist(), probabilities.tolist(), strict=True))


@njit(cache=True, nogil=True)
def _search(columns: NDArray[np.floating]) -> tuple[NDArray[np.uint8], NDArray[np.float64]]:
    """Texts as rows of outputs that are padded with 0, and their probabilities."""
    outputs = columns.shape[1]
    texts = np.zeros((1, len(columns) + 1), np.uint8)
    # Each text's length, last output, and hash; and its probability so far, ending in a blank or in that output.
    lengths, lasts, hashes = np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1, np.int64)
    closed, running = np.ones(1), np.zeros(1)
    for column in columns:
        likely, count = np.flatnonzero(column[1:] > _NEGLIGIBLE) + 1, len(texts)
        # Option `i + count * k` is text i itself if k is 0, or else text i with the k-th likely output added.
        new_closed, new_running = np.zeros((2, count * (len(likely) + 1)))
        new_closed[:count] = (closed + running) * column[0]
        for k, output in enumerate(likely, 1):
            for i in range(count):
                repeats, option = lasts[i] == output, i + count * k
                new_running[i] += running[i] * column[output] * repeats
                for known in range(count):
                    if hashes[known] == hashes[i] * outputs + output:
                        option = known
                new_running[option] += (closed[i] + running[i] * (not repeats)) * column[output]
        if not len(likely):
            closed, running = new_closed, new_running
            continue
        totals = new_closed + new_running
        kept = np.argsort(-totals)[: max(min(np.count_nonzero(totals), _BEAM), 1)]
        stems = kept % count
        texts, lengths, lasts, hashes = texts[stems], lengths[stems], lasts[stems], hashes[stems]
        closed, running = new_closed[kept], new_running[kept]
        for new in np.flatnonzero(kept >= count):
            texts[new, lengths[new]] = lasts[new] = likely[kept[new] // count - 1]
            lengths[new], hashes[new] = lengths[new] + 1, hashes[new] * outputs + lasts[new]
    return texts, closed + running
