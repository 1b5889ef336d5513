import numpy as np
import pytest
from support.markings import digit_tiles

from coilsight.io.idx import read_idx_characters
from coilsight.marking.backprop import Backprop, CharacterNetwork, activations, gradients, softmax


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in [(6, 4), (5, 4), (5, 3)]]
    inputs, truth = rng.normal(size=(7, 5)), rng.integers(3, size=7)

    def loss():
        return -np.log(softmax(activations(layers, inputs)[-1])[np.arange(7), truth]).mean()

    for layer, slope in zip(layers, gradients(layers, inputs, truth), strict=True):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-7
            assert (loss() - before) / 1e-7 == pytest.approx(slope[place], abs=1e-4)
            layer[place] -= 1e-7


@pytest.mark.parametrize("settings", [{"hidden": (16,), "coefficients": 16}, {}, {"coefficients": None}])
def test_it_reads_sizes_it_was_not_trained_on(settings):
    network = Backprop(**settings, epochs=80, distortion=0.5, rate=0.01).fit(*digit_tiles([20, 30, 40]))
    pictures, labels = digit_tiles([24, 60])
    copy = CharacterNetwork.from_entries(network.entries())
    np.testing.assert_array_equal(copy.classify(pictures)[0], labels)
    alone = np.vstack([network.probabilities(picture[None]) for picture in pictures])
    np.testing.assert_allclose(alone, network.probabilities(pictures), atol=1e-3)


def test_confidence_is_calibrated_and_rejection_removes_errors_in_hand_print(data):
    pictures, numbers = read_idx_characters(data / "mnist" / "t10k-images-idx3-ubyte.gz")
    labels = numbers.astype(str)
    network = Backprop(epochs=6).fit(pictures[3000:], labels[3000:])
    classes, confidence = network.classify(pictures[:3000])
    accuracy = np.mean(classes == labels[:3000])
    assert accuracy > 0.95
    assert confidence.mean() == pytest.approx(accuracy, abs=0.025)
    sure, _ = network.classify(pictures[:3000], min_confidence=0.95)
    assert np.mean((sure != labels[:3000]) & (sure != "")) < (1 - accuracy) / 3
