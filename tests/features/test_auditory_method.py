"""The parts of `method=auditory`, against signals of known content, NumPy, SciPy and scikit-learn."""

import math

import numpy as np
import pytest
import scipy.fft
import torch
from sklearn.covariance import ShrunkCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import training_rows
from torch.nn.utils.rnn import pad_sequence

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features import time_course
from ser.features.contours import Contours, correlations, timing
from ser.features.cortex import CorticalModulation, RippleFilters, envelope_statistics
from ser.features.speech import Trimmed
from ser.frames import length_mask
from ser.heads import discriminant
from ser.heads.discriminant import Discriminant
from ser.stages.balance import Balance

RATES, SCALES = (2.0, 4.0, 8.0, 16.0, 32.0), (0.25, 0.5, 1.0, 2.0, 4.0)
OCTAVES = math.log2(7000 / 75)


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def everywhere(values):
    return torch.ones(values.shape[:2], dtype=torch.bool)


def voice(pitch):
    """Eight harmonics that follow `pitch` (samples,) in Hz, over faint noise."""
    phase = 2 * math.pi * pitch.double().cumsum(0) / SAMPLE_RATE
    return sum((k * phase).sin() / k for k in range(1, 9)).float() + 0.01 * normal(len(pitch))


def ripple_energies(rate, scale, speed):
    """The filters' mean outputs for a ripple of amplitude 1. A positive `speed` moves its crests upwards."""
    seconds, octaves = torch.arange(400)[:, None] / 100, torch.linspace(0, OCTAVES, 97)
    ripple = (2 * math.pi * (scale * octaves - speed * rate * seconds)).cos()[None]
    ripples, channels, _ = RippleFilters(RATES, SCALES, 12, 97, OCTAVES)(ripple, everywhere(ripple))
    return ripples[0, 50:150, ..., 5:7].mean(dim=(0, -1)), channels[0, 50:150].mean(dim=(0, -1))


@pytest.mark.parametrize("rate, scale", [(2, 0.5), (4, 4), (8, 0.25), (16, 2), (32, 1)])
@pytest.mark.parametrize("direction, speed", [(0, 1), (1, -1)])
def test_a_ripple_excites_the_filter_of_its_rate_scale_and_direction(rate, scale, direction, speed):
    ripples, channels = ripple_energies(rate, scale, speed)
    cell = (direction, RATES.index(rate), SCALES.index(scale))
    assert np.unravel_index(int(ripples.argmax()), ripples.shape) == cell
    assert ripples[cell] == pytest.approx(0.25, rel=0.05)  # a cosine is two exponentials of amplitude 1/2
    assert ripples[1 - direction].max() < 0.01 * ripples[cell]
    assert channels[RATES.index(rate)] == pytest.approx(0.25, rel=0.05)


@pytest.mark.parametrize("rate, scale", [(8 * 2 / 3, 1), (8 * 4 / 3, 1), (8, 2 / 3), (8, 4 / 3)])
def test_filters_are_an_octave_wide(rate, scale):
    assert ripple_energies(rate, scale, 1)[0][0, 2, 2] == pytest.approx(0.125, rel=0.05)


@pytest.mark.parametrize("direction, speed", [(0, 1), (1, -1)])
def test_an_audible_ripple_is_found_through_the_cochlea(direction, speed):
    seconds, octaves = torch.arange(SAMPLE_RATE) / SAMPLE_RATE, torch.linspace(0, OCTAVES, 200)[:, None]
    tones = (2 * math.pi * (75 * 2**octaves * seconds + 10 * normal(200, 1))).sin()
    wave = (tones * (1 + 0.9 * (2 * math.pi * (octaves - speed * 8 * seconds)).cos())).sum(dim=0)
    for view in CorticalModulation()(wave[None])[0, 0].chunk(2):
        ripples = view[:600].reshape(2, 5, 5, 12).mean(dim=3)
        assert np.unravel_index(int(ripples.argmax()), ripples.shape) == (direction, 2, 2)


def test_envelope_statistics_tell_steady_from_bursts_and_early_from_late():
    steady, early = torch.ones(100), (torch.arange(100) < 25).float()
    energies = 9 * torch.stack([steady, early, early.flip(0)], dim=1)[None]
    energy, burstiness, fall, dip = envelope_statistics(energies, everywhere(energies))[0]
    np.testing.assert_allclose(energy.exp(), [9, 9 / 4, 9 / 4], rtol=1e-3)
    np.testing.assert_allclose(burstiness.exp(), [1, 4, 4], rtol=0.01)
    np.testing.assert_allclose(fall, np.array([0, 1, -1]) * np.sinc(1 / 4), atol=0.01)
    np.testing.assert_allclose(dip, np.array([0, 1, 1]) * np.sinc(1 / 2), atol=0.01)


def test_masked_statistics_equal_numpys_on_the_chosen_frames():
    values, chosen, shares = normal(3, 40, 4), normal(3, 40, seed=1) > 0.3, (0.05, 0.5, 0.9)
    chosen[2] = False
    found = (
        time_course.mean(values, chosen),
        time_course.quantiles(values, chosen, shares),
        correlations(100 * values, chosen),
        time_course.bridge(values, chosen)[..., 0],
    )
    for clip in range(2):
        own = values[clip, chosen[clip]].numpy()
        expected = (
            own.mean(axis=0),
            np.quantile(own, shares, axis=0),
            np.corrcoef(own.T)[np.triu_indices(4, 1)],
            np.interp(np.arange(40), np.flatnonzero(chosen[clip]), own[:, 0]),
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[clip], theirs, atol=1e-5)
    assert not any(statistic[2].any() for statistic in found)


def test_trends_are_each_clips_own_cosine_transform():
    values, lengths = normal(3, 30, 2), torch.tensor([30, 11, 2])
    found = time_course.trends(values, length_mask(lengths, 30), 4)
    for ours, clip, length in zip(found, values.numpy(), lengths.tolist(), strict=True):
        expected = scipy.fft.dct(clip[:length], axis=0)[1:5] / (2 * length)
        np.testing.assert_allclose(ours, np.pad(expected, ((0, 4 - len(expected)), (0, 0))), atol=1e-6)


def test_contours_follow_a_glide_across_a_pause():
    wave = voice(120 * 2 ** torch.linspace(0, 1, SAMPLE_RATE))
    wave[6_400:9_600] *= 1e-3
    tracks, voiced, own = Contours().tracks(wave[None])
    centres = (torch.arange(tracks.shape[1]) * 160 + 240) / SAMPLE_RATE
    np.testing.assert_allclose(tracks[0, :, 0], 12 + 12 * centres, atol=0.25)
    assert not voiced[0, 42:56].any()
    share, runs, _, pauses = timing(tracks[..., 1], voiced, own)[0]
    assert runs * own.sum() == pytest.approx(2)
    assert (share, pauses) == pytest.approx((0.8, 0.2), abs=0.03)


def test_periodicity_is_the_harmonic_share_of_the_power():
    clean = voice(torch.full((8_000,), 150))
    noisy = clean + clean.std() * normal(8_000, seed=1) / 2
    periodicity = Contours().tracks(torch.stack([clean, noisy]))[0][..., 2].mean(dim=1)
    assert periodicity[1] / periodicity[0] == pytest.approx(0.8, abs=0.03)


@pytest.fixture(scope="module", params=[CorticalModulation, Contours])
def feature(request):
    return Trimmed(request.param())


@pytest.fixture(scope="module")
def utterance():
    swell = torch.linspace(0, 2 * math.pi, 6_400).sin().square()
    return torch.nn.functional.pad(voice(torch.linspace(140, 220, 6_400)) * swell, (640, 640))


def test_surrounding_silence_gain_and_offset_change_nothing(feature, utterance):
    changed = 0.05 * torch.nn.functional.pad(utterance, (3_200, 5_000)) + 0.01
    torch.testing.assert_close(feature(changed[None]), feature(utterance[None]), atol=5e-3, rtol=1e-3)


def test_trimming_keeps_inner_pauses_and_drops_faint_ends():
    wave = normal(16_000) * torch.tensor([1e-3, 1, 0, 0.1, 1e-3]).repeat_interleave(3_200)
    speech, lengths = Trimmed(Contours()).trim(wave[None])
    assert 9_600 <= lengths.item() <= 9_600 + 2 * 480
    assert speech.std() == pytest.approx(1, abs=1e-3)


def test_a_padded_batch_with_gradients_equals_each_clip_alone(feature, utterance):
    clips = [utterance, utterance[1_500:4_321], torch.zeros(700), torch.tensor([0.5])]
    padded = pad_sequence(clips, batch_first=True, padding_value=0.7).requires_grad_()
    together = feature(padded, list(map(len, clips)))
    torch.testing.assert_close(together, torch.cat([feature(c[None]) for c in clips]), atol=5e-3, rtol=1e-3)
    gradient = torch.autograd.grad(together.sum(), padded)[0]
    assert gradient.isfinite().all()
    assert gradient[1].any()
    assert not gradient[1, len(clips[1]) :].any()


@pytest.mark.parametrize("settings", [{"rates": ()}, {"rates": (50,)}, {"scales": ()}, {"scales": (8,)}])
def test_filters_that_cannot_be_sampled_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        CorticalModulation(**settings)


def clusters(clips, width, separation=1.0, **columns):
    labels = torch.arange(clips) % 3
    values = (normal(clips, width) + separation * normal(3, width, seed=1)[labels]) * (
        1 + torch.arange(width) % 4
    )
    return values, training_rows(labels, ("a", "b", "c"), **columns)


def test_balance_gives_each_block_its_variance_and_clips_outliers():
    values, rows = clusters(60, 50)
    stage = Balance(weights=(3, 0.5))
    stage.fit(values.reshape(60, 2, 25), rows)
    variances = stage(values.reshape(60, 2, 25)).var(dim=0, correction=0)
    np.testing.assert_allclose(variances.reshape(2, 25).sum(dim=1), [3, 0.5], rtol=1e-3)
    assert stage(torch.full((1, 2, 25), 1e6)).max() == pytest.approx(4 * math.sqrt(3 / 25))
    with pytest.raises(UserError, match="each of 1 blocks"):
        stage.fit(values, rows)


@pytest.mark.parametrize("width", [8, 90])
def test_the_discriminant_equals_scikit_learns_up_to_temperature_and_offsets(width):
    values, rows = clusters(45, width)
    head = Discriminant(penalty=2)
    head.fit(values, rows)
    # scikit-learn's shrinkage is a share of the mean variance within classes.
    within = sum(values[rows.labels == label].var(dim=0, correction=0).mean() for label in range(3)) / 3
    added = 2 * values.var(dim=0, correction=0).sum() / 45
    shrunk = ShrunkCovariance(shrinkage=float(added / (added + within)))
    oracle = LinearDiscriminantAnalysis("lsqr", covariance_estimator=shrunk).fit(values.double(), rows.labels)
    queries = 3 * normal(20, width, seed=2)
    ours, theirs = (np.diff(s) for s in (head(queries).numpy(), oracle.decision_function(queries.double())))
    ours, theirs = ours - ours.mean(axis=0), theirs - theirs.mean(axis=0)
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=1e-3)


def test_copies_do_not_make_the_discriminant_sure_of_noise():
    values, rows = clusters(90, 300, separation=0, origins=tuple(range(90)), units=tuple(range(90)))
    twice = torch.arange(90).repeat(2)
    head = Discriminant()
    head.fit(values[twice], rows.select(twice))
    assert head(normal(50, 300, seed=2) * values.std(dim=0)).softmax(dim=1).max() < 0.5


def test_the_discriminant_fits_one_constant_clip_a_class():
    head = Discriminant()
    head.fit(torch.ones(2, 5), training_rows(torch.tensor([0, 1]), ("a", "b")))
    np.testing.assert_allclose(head(normal(1, 5)).softmax(dim=1), 0.5)


def test_the_discriminant_does_not_shun_a_rare_class():
    generator = torch.Generator().manual_seed(0)
    means, scales = (
        0.16 * torch.randn(4, 600, generator=generator),
        torch.rand(600, generator=generator) + 0.5,
    )
    labels, tested = torch.arange(4).repeat_interleave(torch.tensor([90, 90, 90, 12])), torch.arange(2000) % 4
    inputs, queries = (
        means[y] + scales * torch.randn(len(y), 600, generator=generator) for y in (labels, tested)
    )
    head = Discriminant()
    head.fit(inputs, training_rows(labels, tuple("abcd")))
    recalls = (head(queries).argmax(dim=1) == tested).view(-1, 4).float().mean(dim=0)
    assert recalls[3] > 0.6 and recalls.min() > 0.55


def test_the_discriminant_is_the_same_by_clips_and_by_inputs(monkeypatch):
    values, rows = clusters(60, 40, units=tuple(range(12)) * 5)
    by_inputs, by_clips, one_fold = Discriminant(), Discriminant(), Discriminant()
    by_clips._by_inputs = by_clips._by_clips
    by_inputs.fit(values, rows)
    by_clips.fit(values, rows)
    queries = values + normal(60, 40, seed=3)
    torch.testing.assert_close(
        by_inputs(queries).softmax(dim=1), by_clips(queries).softmax(dim=1), atol=2e-3, rtol=0
    )
    monkeypatch.setattr(discriminant, "SCATTER_BYTES", 0)
    one_fold.fit(values, rows)
    torch.testing.assert_close(
        *(head.weight / head.weight.norm() for head in (one_fold, by_clips)), atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("feature", [CorticalModulation, Contours])
def test_no_tap_is_so_small_that_its_products_are_denormal(feature):
    """Many processors take a hundred times as long over those."""
    for name, taps in feature().named_buffers():
        assert not ((taps != 0) & (taps.abs() < 1e-19)).any(), name
