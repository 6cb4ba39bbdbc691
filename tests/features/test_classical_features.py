"""Tracks, cepstra and the hybrid families: what holds for all of them, then each against an oracle."""

import math
from functools import partial

import numpy as np
import parselmouth
import pytest
import pywt
import scipy
import torch
from torch.nn.utils.rnn import pad_sequence

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.cepstra import FrameMFCC, MFCCStatistics
from ser.features.formants import levinson, roots
from ser.features.pitch import MeanPitch, median_of_three
from ser.features.prosody import Prosodic
from ser.features.spectra import FrameSpectrum
from ser.features.spectral import Spectral
from ser.features.tracks import AutocorrelationTrack, EnergyTrack, PitchTrack, ZeroCrossingTrack
from ser.features.wavelet import Wavelet, daubechies
from ser.frames import Frames, concatenate

FEATURES = {
    "energy": EnergyTrack,
    "zero_crossings": ZeroCrossingTrack,
    "autocorrelation": AutocorrelationTrack,
    "pitch": PitchTrack,
    "mean_pitch": MeanPitch,
    "spectrum": FrameSpectrum,
    "mfcc": partial(FrameMFCC, drop_silence=True),
    "mfcc_statistics": MFCCStatistics,
    "prosodic": Prosodic,
    "spectral": Spectral,
    "wavelet": Wavelet,
}
every_feature = pytest.mark.parametrize("make", FEATURES.values(), ids=FEATURES)


def vowel(start_hz, end_hz, seconds=0.6, formants=(600, 1400, 2500, 3500, 4600)):
    """A gliding buzz through resonators, in faint noise."""
    pitch = np.linspace(start_hz, end_hz, round(seconds * SAMPLE_RATE))
    phase = 2 * np.pi * pitch.cumsum() / SAMPLE_RATE
    wave = sum(np.cos(k * phase) for k in range(1, int(7500 / pitch.max())))
    wave = scipy.signal.lfilter([1], [1, -0.97], wave)
    for hertz in formants:
        pole = np.exp((-np.pi * 100 + 2j * np.pi * hertz) / SAMPLE_RATE)
        wave = scipy.signal.lfilter([1], np.poly([pole, pole.conjugate()]), wave)
    noise = np.random.default_rng(0).normal(0, 1e-4, len(wave))
    return torch.tensor(0.5 * wave / abs(wave).max() + noise, dtype=torch.float32)


def noise(samples):
    return 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(samples))


def padded(clips, filling=0.0):
    return pad_sequence(clips, batch_first=True, padding_value=filling), torch.tensor([*map(len, clips)])


def numbers(value):
    return value.values if isinstance(value, Frames) else value


def frames_of(wave, size, hop):
    return np.lib.stride_tricks.sliding_window_view(np.asarray(wave, float), size)[::hop]


def emphasised(wave):
    return scipy.signal.lfilter([1, -0.97], [1], wave.double().numpy())


def summary(values):
    return np.hstack([f(values, axis=0) for f in (np.mean, np.std, np.max, np.min, np.ptp)])


@pytest.fixture(params=["synthetic", pytest.param("real", marks=pytest.mark.corpus)])
def speech(request):
    if request.param == "real":
        return request.getfixturevalue("real_speech")
    other = vowel(140, 110, formants=(350, 2100, 2900, 3700, 4700))
    return [vowel(85, 130), other, torch.cat([noise(2001) / 20, vowel(180, 260), torch.zeros(1500)])]


def mixed_clips():
    hard = [torch.zeros(2000), noise(1), noise(2), noise(319), torch.full((3000,), 0.3), torch.eye(900)[450]]
    return [vowel(100, 150), 1e-3 * vowel(300, 220, 0.31), *hard, noise(4001), vowel(120, 120, 0.2)]


@every_feature
def test_a_clip_does_not_depend_on_its_batch_or_padding(make):
    feature, clips = make(), mixed_clips()
    together = feature(*padded(clips, math.nan))
    alone = concatenate([feature(clip[None]) for clip in clips])
    torch.testing.assert_close(numbers(together), numbers(alone), rtol=1e-4, atol=1e-3)
    if feature.gives == "frames":
        assert together.lengths.tolist() == alone.lengths.tolist()
        assert together.lengths.min() >= 1
    assert not feature.state_dict()


@every_feature
def test_gradients_are_finite_and_the_fused_path_equals_the_definition(make):
    feature = make()
    waves, lengths = padded(mixed_clips(), math.nan)
    fused = numbers(feature(waves, lengths))
    defined = numbers(feature(waves.requires_grad_(), lengths))
    defined.sum().backward()
    assert defined.isfinite().all()
    assert waves.grad.isfinite().all()
    assert not waves.grad[waves.isnan()].any()
    torch.testing.assert_close(fused, defined, rtol=1e-4, atol=1e-2)


@pytest.mark.gpu
@every_feature
def test_the_gpu_agrees_with_the_cpu(make):
    waves, lengths = padded([vowel(100, 150), vowel(300, 220, 0.31), torch.zeros(2000), noise(1)])
    on_gpu = numbers(make().cuda()(waves.cuda(), lengths.cuda()))
    torch.testing.assert_close(on_gpu.cpu(), numbers(make()(waves, lengths)), rtol=1e-3, atol=5e-2)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (partial(FrameSpectrum, frame_ms=0.025), "frame_ms"),
        (partial(PitchTrack, floor_hz=600), "floor_hz"),
        (partial(FrameMFCC, coefficients=26, c0=False), "bands"),
        (partial(AutocorrelationTrack, lags=480), "lags"),
        (partial(Spectral, order=4), "order"),
        (partial(Wavelet, moments=50), "moments"),
    ],
)
def test_impossible_settings_are_named(make, named):
    with pytest.raises(UserError, match=named):
        make()


def test_tracks_follow_their_definitions_on_the_same_frames():
    wave = torch.cat([vowel(100, 150), noise(1777)])
    frames, window = frames_of(wave, 480, 320), scipy.signal.get_window("hamming", 480)
    lagged = np.array([np.correlate(frame, frame, "full")[479:492] for frame in frames * window])
    expected = {
        EnergyTrack: 10 * np.log10(lagged[:, :1] / (window @ window)),
        ZeroCrossingTrack: np.diff(frames < 0).mean(axis=1, keepdims=True),
        AutocorrelationTrack: lagged[:, 1:] / lagged[:, :1],
    }
    for track, values in expected.items():
        np.testing.assert_allclose(track()(wave[None]).values, values, atol=1e-4)
    assert PitchTrack()(wave[None]).lengths.tolist() == [len(frames)]


def praat_pitch(wave, frames):
    """Praat's pitch at the centres of 20 ms frames every 10 ms; 0 where unvoiced."""
    track = parselmouth.Sound(wave.double().numpy(), SAMPLE_RATE).to_pitch_ac(0.01, 75, pitch_ceiling=500)
    return np.nan_to_num([track.get_value_at_time(0.01 * (1 + frame)) for frame in range(frames)])


def test_pitch_agrees_with_praat(speech):
    track = PitchTrack(20, 10)(*padded(speech))
    ours = track.values[:, 0].numpy()
    praat = np.concatenate([praat_pitch(*pair) for pair in zip(speech, track.lengths.tolist(), strict=True)])
    both = (ours > 0) & (praat > 0)
    assert np.mean(abs(ours[both] / praat[both] - 1) < 0.05) >= 0.9
    assert np.mean((ours > 0) == (praat > 0)) >= 0.9


@pytest.mark.parametrize("hertz", [78, 123, 217, 333, 490])
def test_a_steady_pitch_is_found_across_the_range(hertz):
    wave = torch.cat([torch.zeros(3000), vowel(hertz, hertz), noise(3000)])[None]
    assert MeanPitch()(wave).item() == pytest.approx(hertz, rel=0.01)
    assert Prosodic()(wave)[0, 0].item() == pytest.approx(hertz, rel=0.01)


def test_clips_without_a_voice_have_pitch_zero():
    batch = padded([noise(8000), torch.zeros(8000), torch.full((8000,), 0.3)])
    assert not MeanPitch()(*batch).any()
    np.testing.assert_allclose(Prosodic()(*batch)[:, :5], 0, atol=1e-9)


def test_context_overrules_a_brief_subharmonic():
    wave = vowel(200, 200)
    wave[4000:4640] += 0.03 * torch.sin(2 * math.pi * 100 * torch.arange(640) / SAMPLE_RATE)
    alone, in_context = (PitchTrack(20, 10, context_ms=ms)(wave[None]).values for ms in (0, 300))
    assert alone.min() == pytest.approx(100, rel=0.05)
    np.testing.assert_allclose(in_context, 200, rtol=0.05)


@pytest.mark.parametrize("feature", [PitchTrack(20, 10), PitchTrack(25, 7, 61, 433), MeanPitch()])
def test_the_pitch_kernel_equals_its_definition(speech, feature):
    waves, lengths = padded(speech[:6])
    fused = feature.tracker(waves, lengths).values
    defined = feature.tracker(waves.requires_grad_(), lengths).values
    assert torch.isclose(fused, defined, rtol=1e-3).float().mean() > 0.998  # a near tie may go either way


def test_the_median_of_three_removes_outliers_even_at_the_ends_and_stays_in_its_clip():
    track = Frames(torch.tensor([9.0, 1, 1, 7, 1, 1, 5, 2, 8, 2])[:, None], torch.tensor([6, 1, 3]))
    assert median_of_three(track).values[:, 0].tolist() == [1, 1, 1, 1, 1, 1, 5, 2, 2, 2]


def test_prosodic_summarises_the_voiced_pitch_and_the_emphasised_intensity():
    wave = torch.cat([vowel(100, 150), noise(3000)])
    pitch = PitchTrack(20, 10)(wave[None]).values.numpy()
    weights = scipy.signal.get_window("hamming", 320) ** 2
    intensity = 10 * np.log10(np.average(frames_of(emphasised(wave), 320, 160) ** 2, 1, weights))
    expected = np.hstack([summary(pitch[pitch > 0]), summary(intensity)])
    np.testing.assert_allclose(Prosodic()(wave[None])[0], expected, rtol=1e-4)


def scipy_spectrum(wave, size, hop):
    """(bins, frames) magnitudes, under a window of unit energy."""
    options = {"nperseg": size, "noverlap": size - hop, "detrend": False, "mode": "magnitude"}
    return scipy.signal.spectrogram(wave, window="hamming", **options)[2]


def scipy_mfcc(wave, size, hop):
    corners = 700 * (np.geomspace(1, 1 + 8000 / 700, 28) - 1)
    hertz = np.fft.rfftfreq(size, 1 / SAMPLE_RATE)
    bank = np.array([np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(26)])
    mel = bank @ scipy_spectrum(emphasised(wave), size, hop) ** 2
    return scipy.fft.dct(10 * np.log10(mel.clip(min=1e-12)).T, norm="ortho")[:, :13]


def test_spectra_and_mfccs_agree_with_scipy(speech):
    spectrum, with_c0, without = FrameSpectrum(32, 16), FrameMFCC(60, 50), FrameMFCC(16, 16, 12, c0=False)
    for wave in speech:
        expected = scipy_spectrum(wave.double().numpy(), 512, 256).T
        np.testing.assert_allclose(spectrum(wave[None]).values, expected, atol=1e-5)
        np.testing.assert_allclose(with_c0(wave[None]).values, scipy_mfcc(wave, 960, 800), atol=0.01)
        np.testing.assert_allclose(without(wave[None]).values, scipy_mfcc(wave, 256, 256)[:, 1:], atol=0.01)


def test_clip_statistics_of_spectra_agree_with_scipy(speech):
    statistics, spectral = MFCCStatistics()(*padded(speech)), Spectral()(*padded(speech))
    for row, wave in enumerate(speech):
        mfcc = scipy_mfcc(wave, 400, 160)
        expected = np.hstack([summary(mfcc), summary(np.diff(mfcc, axis=0, prepend=mfcc[:1]))])
        np.testing.assert_allclose(statistics[row], expected, atol=0.01)
        long_term = 10 * np.log10((scipy_spectrum(emphasised(wave), 320, 160) ** 2).mean(axis=1))[2:140]
        expected = np.hstack([scipy_mfcc(wave, 320, 160).mean(axis=0)[1:], summary(long_term)[[0, 2, 3, 4]]])
        np.testing.assert_allclose(spectral[row, 3:], expected, atol=0.01)


def test_silence_is_judged_against_the_clips_own_level():
    wave = torch.cat([noise(3200) / 1000, vowel(120, 120, 0.4)])
    every, kept = (
        FrameMFCC(20, 20, drop_silence=drop)(torch.stack([wave, wave / 100])) for drop in (False, True)
    )
    assert kept.lengths.tolist() == [20, 20]
    torch.testing.assert_close(kept.values[:20], every.values[10:30])


def praat_formants(wave, times):
    """(times, 3). Praat's window is Gaussian, and twice as long as its nominal length."""
    track = parselmouth.Sound(wave.double().numpy(), SAMPLE_RATE).to_formant_burg(0.0025, 5, 5500, 0.0125)
    return np.array([[track.get_value_at_time(number, time) for number in (1, 2, 3)] for time in times])


def test_formants_agree_with_praat(speech):
    spectral, frame_errors, clip_errors = Spectral(), [], []
    for wave in speech:
        power = spectral.framing.power_spectrum(wave[None]).values
        low_band = power[:, :21].sum(dim=1)
        vowels = (low_band >= low_band.max() / 100).nonzero()[:, 0]
        praat = praat_formants(wave, 0.01 * (1 + vowels.numpy()))
        frame_errors.append(abs(spectral.formants(power[vowels]).numpy() / praat - 1))
        clip_errors.append(abs(spectral(wave[None])[0, :3].numpy() / np.nanmean(praat, axis=0) - 1))
    assert (np.mean(np.concatenate(frame_errors) < 0.1, axis=0) > 0.85).all()
    assert (np.median(clip_errors, axis=0) < 0.03).all()


def test_formants_of_a_known_vowel():
    np.testing.assert_allclose(Spectral()(vowel(90, 130)[None])[0, :3], [600, 1400, 2500], rtol=0.05)


@pytest.mark.parametrize("order", [6, 11, 24])
def test_prediction_agrees_with_scipy_and_the_roots_kernel_with_its_definition(speech, order):
    frames = frames_of(speech[0], 320, 160)[:45] * np.hamming(320)
    lagged = np.array([np.correlate(frame, frame, "full")[319 : 320 + order] for frame in frames])
    taps = levinson(torch.from_numpy(lagged))
    expected = [-scipy.linalg.solve_toeplitz(row[:-1], row[1:]) for row in lagged]
    np.testing.assert_allclose(taps[:, 1:], expected, atol=1e-5)
    fused, defined = roots(taps), roots(taps.clone().requires_grad_())
    assert (defined[:, :, None] - fused[:, None]).abs().amin(dim=2).max() < 1e-9


@pytest.mark.parametrize("moments", [1, 2, 4, 20])
def test_daubechies_filters_agree_with_pywavelets(moments):
    wavelet = pywt.Wavelet(f"db{moments}")
    np.testing.assert_allclose(daubechies(moments), [wavelet.rec_lo, wavelet.rec_hi], atol=1e-6)


def test_wavelet_features_agree_with_pywavelets(speech):
    for ours, wave in zip(Wavelet()(*padded(speech)), speech, strict=True):
        approximation, expected = emphasised(wave), []
        for _ in range(4):
            approximation, detail = pywt.dwt(approximation, "db4", mode="zero")
            for power in (approximation**2, detail**2):
                expected += [10 * np.log10(power.mean()), scipy.stats.entropy(power) - np.log(len(power))]
        np.testing.assert_allclose(ours, expected, atol=1e-3)
