"""Training through the front end."""

import math

import pytest
import torch
from support import QUICK, predictions_of, ser_command, stored, train_on, training_rows
from torch.nn.utils.rnn import pad_sequence

import ser
from ser.features import SpectroTemporalModulation
from ser.features.constant_q import ConstantQModulation
from ser.stages.cnn import CNN
from ser.stages.learned import LearnedFrontEnd, LogMaps

RATES = (16.0, 64.0)


@pytest.fixture(params=[SpectroTemporalModulation, ConstantQModulation])
def front_end(request):
    return request.param(low=400, channels=5, rates=RATES, trainable=True)


def beating_tone(hertz, samples, seed=0):
    time = torch.arange(samples) / 16_000
    noise = torch.randn(samples, generator=torch.Generator().manual_seed(seed))
    return (2 * math.pi * hertz * time).sin() * (1 + (2 * math.pi * 16 * time).sin()) + 0.05 * noise


def test_the_recomputed_gradient_is_that_of_the_padded_batch(front_end):
    waves = [beating_tone(500 + 300 * number, 1_500 + 333 * number) for number in range(3)]
    weights = torch.randn(3, 5, 2, generator=torch.Generator().manual_seed(0))
    plain = front_end(pad_sequence(waves, batch_first=True), list(map(len, waves))).log()
    ours = LogMaps(front_end, 1e-30)(stored(waves))
    torch.testing.assert_close(ours, plain, atol=2e-3, rtol=0)
    found, expected = (
        torch.autograd.grad(maps, list(front_end.parameters()), weights) for maps in (ours, plain)
    )
    for own, other in zip(found, expected, strict=True):
        assert other.abs().max() > 0
        torch.testing.assert_close(own, other, atol=1e-2 * other.abs().max(), rtol=0)


def test_every_second_clip_stands_in_for_the_others_gradient(front_end):
    waves = stored([beating_tone(hertz, 1_500) for hertz in (500, 500, 900, 900)])
    whole, sampled = (
        torch.autograd.grad(LogMaps(front_end, 1e-30, step)(waves).sum(), list(front_end.parameters()))
        for step in (1, 2)
    )
    torch.testing.assert_close(sampled, whole)


def test_the_loss_falls_and_every_kind_of_filter_moves_even_beside_silence(front_end):
    waves = [beating_tone((500, 1_200)[number % 2], 1_600, number) for number in range(6)]
    rows = training_rows(torch.arange(8) % 2, ("low", "high"))
    stage = LearnedFrontEnd(front_end, CNN(epochs=12, dropout=0))
    stage.fit(stored([*waves, torch.zeros(900), torch.tensor([0.5])]), rows)
    assert rows.context.curves["learned"][-1] < rows.context.curves["learned"][0] / 2
    assert len(shifts := list(front_end.parameters())) == 4
    assert all(1e-4 < shift.abs().max() < 0.1 for shift in shifts)


def test_no_shift_makes_a_front_end_unstable(front_end):
    for shift in front_end.parameters():
        shift.data = 1e6 * torch.randn(shift.shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        assert front_end(beating_tone(800, 8_000)[None]).max() < 1e3


def test_the_constant_q_filters_have_the_cochleas_centres_and_bandwidths():
    transform = ConstantQModulation(trainable=True).transform
    cochlea = SpectroTemporalModulation().spectrogram.filterbank
    kernels = torch.complex(transform.cqt_kernels_real, transform.cqt_kernels_imag)[:, 0].detach()
    peak, hertz = (power := torch.fft.fft(kernels, 16_000).abs().double() ** 2).max(dim=1)
    torch.testing.assert_close(hertz.double(), cochlea.centres[1:], atol=0.6, rtol=0)
    torch.testing.assert_close(power.sum(dim=1) / peak, cochlea.bandwidths[1:], atol=0, rtol=0.02)


def test_a_saved_model_keeps_its_filters_and_predicts_with_the_kernel(voices, tmp_path, monkeypatch):
    small = [
        "method=stm_learned",
        "method.channels=5",
        "method.epochs=2",
        "protocol=holdout",
        "heads=[softmax]",
    ]
    train_on(voices[::4], tmp_path / "run", *QUICK, *small).succeeded()
    model, scored = ser.load(tmp_path / "run" / "model.safetensors"), predictions_of(tmp_path / "run")
    (front_end,) = (m for m in model.pipeline.modules() if isinstance(m, SpectroTemporalModulation))
    assert all(shift.abs().max() > 0 for shift in front_end.parameters())
    monkeypatch.setattr(SpectroTemporalModulation, "definition", None)
    assert list(model.predict(scored["path"])["prediction"]) == list(scored["prediction"])


@pytest.mark.parametrize(
    ("overrides", "word"),
    [
        ("method.branches.modulation.stages.learned=null", "waveforms"),
        ("method.branches.modulation.stages.learned.front_end.trainable=false", "trainable=true"),
        ("method=cqt_learned method.high=8000", "8000"),
    ],
)
def test_what_cannot_be_trained_is_refused(overrides, word):
    method = [] if overrides.startswith("method=") else ["method=stm_learned"]
    ser_command("train", *method, *overrides.split()).refused(word)
