"""The reader that does not split: a convolutional network reads a whole line, and a CTC beam search decodes it."""

from collections import defaultdict

import numpy as np

from coilsight.marking.guesses import LineGuess, Texts, best_of, by_shape
from coilsight.marking.spelling import decode
from coilsight.marking.strips import LineBox, cut_line
from coilsight.runtime import open_network

UPRIGHT_GAIN = 0.25
"""Turns the summed evidence of a strip's columns into the logit that it is upright."""

_SURE_LOGIT = 9.0
_SURE_PROBABILITY = 0.98
_LOOKS = ((0.9, 0.7, False), (1.1, 0.7, False), (1.0, 0.6, True))
"""Further looks at a doubtful line: a factor on its height, the margin at its ends, and whether as a negative."""
_USUAL_PITCH, _STRETCHES = 0.8, (0.65, 1.5)
"""They stretch the line until its characters are this many heights apart, as most were in training."""
_POOLING_POWER = 0.35
"""Looks are pooled by a power mean. Their errors are partly independent, so a plain mean is too timid."""


class LineNetwork:
    """Reads lines of any font it can generalise to, touching and dotted characters included."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._session = open_network(onnx)

    def guess(self, picture: np.ndarray, box: LineBox) -> LineGuess:
        """What the line may say from either end. A doubtful line gets more looks, whose results are pooled."""
        strip = cut_line(picture, box)
        forwards, upright = self._look(strip)
        if upright > _SURE_LOGIT:
            return LineGuess(self._settle(picture, box, forwards), {}, upright)
        backwards, inverted = self._look(np.ascontiguousarray(strip[::-1, ::-1]))
        upright = (upright - inverted) / 2
        return LineGuess(
            self._settle(picture, box, forwards) if upright > -_SURE_LOGIT else {},
            self._settle(picture, box.turned(), backwards) if upright < _SURE_LOGIT else {},
            upright,
        )

    def _look(self, strip: np.ndarray) -> tuple[np.ndarray, float]:
        logits = self._session.run(None, {"strip": strip[None]})[0][0]
        odds = np.exp(logits[:, :-1] - logits[:, :-1].max(axis=1, keepdims=True))
        upright = logits[strip[:, 2::4].any(axis=0), -1].sum() * UPRIGHT_GAIN
        return odds / odds.sum(axis=1, keepdims=True), float(upright)

    def _settle(self, picture: np.ndarray, box: LineBox, columns: np.ndarray) -> Texts:
        looks = [texts := decode(columns)]
        for factor, margin, negative in _LOOKS:
            # No further look can tell an O from a 0.
            if best_of(by_shape(texts))[1] >= _SURE_PROBABILITY:
                break
            other, count = box._replace(height=box.height * factor), len(best_of(texts)[0])
            stretch = float(np.clip(_USUAL_PITCH * other.height * count / box.length or 1, *_STRETCHES))
            strip = cut_line(picture, other, margin=margin / stretch, stretch=stretch)
            looks.append(decode(self._look(-strip if negative else strip)[0]))
            texts = _pooled(looks)
        return texts


def _pooled(looks: list[Texts]) -> Texts:
    """What the beams left out stays left out, so the total is the looks' mean total."""
    sums: Texts = defaultdict(float)
    for look in looks:
        for text, probability in look.items():
            sums[text] += probability**_POOLING_POWER
    means = {text: total ** (1 / _POOLING_POWER) for text, total in sums.items()}
    scale = sum(sum(look.values()) for look in looks) / len(looks) / sum(means.values())
    return {text: mean * scale for text, mean in means.items()}
