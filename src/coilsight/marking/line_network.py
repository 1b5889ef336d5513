"""The reader that does not split: a convolutional network reads a whole line, and a CTC beam search decodes it."""

from collections import defaultdict

import numpy as np

from coilsight.marking.alphabet import SYMBOLS
from coilsight.marking.guesses import LineGuess, Texts
from coilsight.marking.strips import LineBox, cut_line
from coilsight.runtime import open_network

UPRIGHT_GAIN = 0.25
"""Turns the summed evidence of a strip's columns into the logit that it is upright."""

_BEAM = 12
_NEGLIGIBLE = 3e-4
_SURE_LOGIT = 9.0
_SURE_PROBABILITY = 0.99
# Further looks at a doubtful line: a factor on its height, a shift in heights, and the margin at its ends.
_LOOKS = ((0.9, 0.03, 1.3), (1.1, -0.03, 1.1), (0.96, -0.05, 0.8), (1.05, 0.05, 0.9))


class LineNetwork:
    """Reads lines of any font it can generalise to, touching and dotted characters included."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx
        self._session = open_network(onnx)

    def guess(self, picture: np.ndarray, box: LineBox) -> LineGuess:
        """What the line may say from either end. A doubtful line gets more looks, whose results are averaged."""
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
        looks = [decode(columns)]
        if max(looks[0].values()) < _SURE_PROBABILITY:
            for factor, shift, margin in _LOOKS:
                other = box.moved(0, shift * box.height)._replace(height=box.height * factor)
                looks.append(decode(self._look(cut_line(picture, other, margin=margin))[0]))
        mean: Texts = defaultdict(float)
        for look in looks:
            for text, probability in look.items():
                mean[text] += probability / len(looks)
        return dict(mean)


def decode(columns: np.ndarray) -> Texts:
    """The likeliest texts, given each column's probabilities of a blank and of each symbol.

    A text's probability sums over the ways to spell it, where a symbol repeats only across a blank.
    """
    beam = {"": [1.0, 0.0]}  # The probability of a text so far: ending in a blank, and in its last symbol.
    likely = defaultdict(list)
    places, outputs = np.nonzero(columns[:, 1:] > _NEGLIGIBLE)
    for place, output, probability in zip(
        places.tolist(), outputs.tolist(), columns[places, outputs + 1].tolist(), strict=True
    ):
        likely[place].append((SYMBOLS[output], probability))
    for place, blank in enumerate(columns[:, 0].tolist()):
        grown = {text: [(closed + running) * blank, 0.0] for text, (closed, running) in beam.items()}
        for symbol, probability in likely[place]:
            for text, (closed, running) in beam.items():
                repeats = text.endswith(symbol)
                grown[text][1] += running * probability * repeats
                grown.setdefault(text + symbol, [0.0, 0.0])[1] += (
                    closed + running * (not repeats)
                ) * probability
        beam = (
            grown
            if len(grown) <= _BEAM
            else dict(sorted(grown.items(), key=lambda item: -sum(item[1]))[:_BEAM])
        )
    return {text: sum(ends) for text, ends in beam.items()}
