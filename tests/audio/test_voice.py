"""The distortion that stands for another speaker."""

import numpy as np
import parselmouth
import pytest
import torch
from scipy import signal

from ser.audio.voice import change_voice
from ser.augmentation import Voice

RATE, PITCH, FORMANT = 16_000, 125, 1_500


def vowel():
    pulses = np.arange(2 * RATE) % (RATE // PITCH) == 0
    return torch.tensor(signal.lfilter(*signal.iirpeak(FORMANT, 3, RATE), pulses), dtype=torch.float32)


def pitch_and_formant(wave):
    pitch = parselmouth.Sound(wave.double().numpy(), RATE).to_pitch().selected_array["frequency"]
    frequencies, power = signal.welch(wave.numpy(), RATE)
    return np.median(pitch), np.average(frequencies, weights=power**2)


@pytest.mark.parametrize(("pitch", "formants"), [(1.3, 1), (0.8, 1), (1, 1.15), (1.2, 0.87)])
def test_pitch_and_formants_move_apart_and_the_pace_stays(pitch, formants):
    wave = vowel() * (torch.arange(2 * RATE) < 1.5 * RATE)
    changed = change_voice(wave, pitch, formants)
    assert pitch_and_formant(changed[:RATE]) == pytest.approx((PITCH * pitch, FORMANT * formants), rel=0.04)
    assert (changed.abs() > 0.1 * changed.max()).nonzero()[-1] / RATE == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize("wave", [torch.ones(1), torch.zeros(300), vowel()[:3000]])
def test_scraps_and_silence_stay_finite(wave):
    changed = Voice().of_clip(wave, "abcdef12")
    assert changed.shape == wave.shape and changed.isfinite().all()
