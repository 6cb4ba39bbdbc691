"""PLCA, a clip's components, and the dictionaries of words."""

import numpy as np
import pytest
import torch
from support import training_rows
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from ser import SAMPLE_RATE
from ser.features.cepstra import FrameMFCC
from ser.features.plca import Components, normalise, plca, random_components
from ser.features.spectra import FrameSpectrum
from ser.frames import Frames, split
from ser.stages.dictionaries import WordSpace, WordWeights
from ser.stages.projection import PCA, Fisher

BINS = 40


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def bumps(*centres):
    return normalise(torch.exp(-(((torch.arange(BINS) - torch.tensor(centres)[:, None]) / 3) ** 2)))


def tone(hertz, samples):
    return 0.3 * torch.sin(2 * torch.pi * hertz * torch.arange(samples) / SAMPLE_RATE)


@pytest.mark.parametrize("fixed", [False, True])
def test_divergence_never_rises(fixed):
    spectra = torch.rand(50, BINS, generator=seeded()).double() ** 4
    spectra[7] = 0
    start = random_components(5, BINS, seeded(1)).double()
    divergences = []
    for iterations in range(1, 40):
        weights, components = plca(spectra, start, iterations, fixed)
        model = weights @ components
        divergences.append(float((spectra.xlogy(spectra / model) - spectra + model).sum()))
    assert (np.diff(divergences) < 0).all()
    assert torch.equal(components, start) == fixed
    torch.testing.assert_close(weights.sum(dim=1), spectra.sum(dim=1))


def test_known_components_and_weights_are_recovered():
    components = bumps(8, 16, 30)
    weights = torch.cat([torch.eye(3), torch.rand(200, 3, generator=seeded()) ** 4])
    found_weights, found = plca(weights @ components, random_components(3, BINS, seeded(1)), 500)
    order = found.argmax(dim=1).argsort()
    torch.testing.assert_close(found[order], components, atol=0.005, rtol=0)
    torch.testing.assert_close(found_weights[:, order], weights, atol=0.02, rtol=0)


def test_two_tones_in_turn_become_two_components_with_their_shares():
    wave = torch.cat([tone(500, 12_000), tone(2000, 4000)])
    found = Components(FrameSpectrum(32, 16), components=2)(wave[None]).values
    found = found[found.argmax(dim=1).argsort()]
    assert (found.argmax(dim=1) * SAMPLE_RATE / 512).tolist() == [500, 2000]
    assert found.sum(dim=1).tolist() == pytest.approx([0.75, 0.25], abs=0.03)


@pytest.mark.parametrize(
    "feature", [Components(FrameSpectrum()), Components(FrameMFCC(c0=False), shift=150)], ids=["stft", "mfcc"]
)
def test_components_ignore_the_batch_and_survive_silence(feature):
    hiss = 0.01 * torch.randn(9000, generator=seeded())
    waves = [tone(300, 9000) + hiss, hiss[:4000], torch.zeros(2000), hiss[:10]]
    padded = pad_sequence(waves, batch_first=True, padding_value=0.5).requires_grad_()
    together = feature(padded, torch.tensor([len(wave) for wave in waves]))
    for wave, found in zip(waves, split(together), strict=True):
        torch.testing.assert_close(found.values, feature(wave[None]).values, atol=1e-6, rtol=1e-3)
        assert found.values.sum().item() == pytest.approx(1, abs=1e-4)
    together.values.square().sum().backward()
    assert padded.grad.isfinite().all()


def clips_of_three_classes(seed):
    """Each class mixes two bumps of its own, in four components a clip."""
    labels = torch.arange(18) % 3
    sources = bumps(3, 22, 9, 29, 15, 36).view(3, 2, BINS)
    mixtures = torch.rand(18, 4, 2, generator=seeded(seed)) ** 2 @ sources[labels]
    return Frames(mixtures.flatten(0, 1), torch.full((18,), 4)), training_rows(labels, ("a", "b", "c"))


def test_new_clips_weigh_on_the_words_of_their_own_class():
    stage = WordWeights(words=2)
    stage.fit(*clips_of_three_classes(seed=0))
    clips, rows = clips_of_three_classes(seed=1)
    by_class = stage(clips).reduce("mean").view(18, 3, 2).sum(dim=2)
    torch.testing.assert_close(by_class, F.one_hot(rows.labels).float(), atol=0.02, rtol=0)


def test_new_clips_cluster_by_class_in_the_word_space():
    stage = WordSpace(PCA(), Fisher(), words=4)
    stage.fit(*clips_of_three_classes(seed=0))
    clips, rows = clips_of_three_classes(seed=1)
    places = stage(clips).reduce("mean")
    distances, same = torch.cdist(places, places), rows.labels[:, None] == rows.labels
    assert places.shape == (18, 2)
    assert distances[same].max() < distances[~same].min()
