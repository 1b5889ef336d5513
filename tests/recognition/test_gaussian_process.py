import numpy as np

from coilsight.recognition.gaussian_process import class_shares, fit_process


def test_it_finds_the_features_that_matter_and_predicts_by_the_formula():
    bins = np.random.default_rng(0).integers(256, size=(500, 8), dtype=np.uint8)
    truth = ((bins[:, 2] > 128) ^ (bins[:, 5] > 80)).astype(int)
    relevance, samples, coefficients = fit_process(bins[:300], truth[:300], 2, steps=16, seed=0)
    assert relevance[[2, 5]].min() > 5 * np.delete(relevance, [2, 5]).max()
    shares = class_shares(bins[300:], relevance, samples, coefficients)
    similarities = np.exp(-np.abs(bins[300:, None].astype(float) - samples.T) @ relevance)
    np.testing.assert_allclose(shares, np.clip((similarities + 1) @ coefficients.T, 0, 1), atol=1e-3)
    assert (shares.argmax(axis=1) == truth[300:]).mean() > 0.95
