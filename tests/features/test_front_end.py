"""The auditory front end: kernels against torch modules, and those against independent references."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import signal, special
from torch.func import functional_call
from torch.testing import assert_close

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features import AuditorySpectrogram, Entropies, SpectroTemporalModulation, cochlea
from ser.features.cochlea import HairCell, LateralInhibition, LeakyIntegration
from ser.features.filterbank import CochlearFilterbank
from ser.features.modulation import RATES, GaborModulation

FRONT_ENDS = [AuditorySpectrogram, SpectroTemporalModulation]
WIDE = {"low": 75, "high": 7000}
SMALL = {"low": 400, "high": 1000, "channels": 4}  # at 1,000 Hz, some coefficients are zero


def noise(*shape, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=dtype)


def tone(frequency, seconds=2.0, rate=0.0):
    """A tone with gentle ends, fully modulated if it has a rate."""
    time = torch.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    envelope = torch.from_numpy(signal.windows.tukey(len(time), 0.2)).float()
    return (
        envelope * (1 + torch.cos(2 * math.pi * rate * time)) * torch.sin(2 * math.pi * frequency * time)
    )[None]


def assert_near(actual, expected, tolerance):
    """Equal to within a fraction of the largest value."""
    expected = torch.as_tensor(expected).double()
    assert_close(actual.double().cpu(), expected, rtol=0, atol=tolerance * expected.abs().max().item())


def gammatone(wave, centre, q):
    """The real part of four complex one-pole filters, with unit gain at the centre."""
    pole = np.exp(2 * np.pi * centre * (1j - 1.019 / q) / SAMPLE_RATE)
    sections = np.tile([1, 0, 0, 1, -pole, 0], (4, 1))
    above, below = signal.sosfreqz(sections, worN=[centre, -centre], fs=SAMPLE_RATE)[1]
    gain = abs(above + below.conj()) / 2
    return signal.sosfilt(sections, wave).real / gain


def one_pole(values, pole):
    return signal.lfilter([1 - pole], [1, -pole], values)


@pytest.mark.parametrize(("low", "high"), [(100, 1600), (75, 7000)])
def test_spectrogram_is_the_method_written_out_in_scipy(low, high):
    wave = 3 * noise(1, 2400, dtype=torch.float64) + 1
    module = AuditorySpectrogram(low, high)
    standard = (wave[0].numpy() - wave.numpy().mean()) / wave.numpy().std()
    centres = low * (high / low) ** (np.arange(-1, 97) / 96)
    motion = np.stack([gammatone(standard, centre, 8) for centre in centres])
    potential = one_pole(special.expit(10 * np.diff(motion, prepend=0)) - 0.5, module.hair_cell.pole)
    level = one_pole(np.diff(potential, axis=0).clip(min=0), np.exp(-1 / 64))
    expected = level.reshape(1, 97, 150, 16).mean(axis=3)

    assert_near(module(wave), expected, 1e-9)
    stages = torch.nn.Sequential(module.filterbank, module.hair_cell, module.inhibition, module.integration)
    assert_near(stages(torch.from_numpy(standard)[None]), expected, 1e-9)


def test_filter_is_scipys_gammatone():
    centre = 1000.0
    filterbank = CochlearFilterbank(500, centre, 25, q=centre / (24.7 + centre / 9.26449))
    wave = noise(1, 1000, dtype=torch.float64)
    expected = signal.lfilter(*signal.gammatone(centre, "iir", fs=SAMPLE_RATE), wave[0].numpy())
    assert_near(filterbank(wave)[0, -1], expected, 1e-5)


def test_hair_cell_passes_half_the_power_at_its_cutoff():
    pole = HairCell(gain=10, cutoff=4500).pole
    assert abs(signal.freqz([1 - pole], [1, -pole], [4500], fs=SAMPLE_RATE)[1]) ** 2 == pytest.approx(0.5)


def test_energies_are_those_of_convolving_with_the_wavelets():
    module, rows = GaborModulation(), noise(1, 3, 700, dtype=torch.float64) + 2
    centred = (rows - rows.mean(dim=2, keepdim=True))[0].numpy()
    expected = [
        [(abs(np.convolve(row, wavelet)) ** 2).sum() / 700 for wavelet in module.wavelets().numpy()]
        for row in centred
    ]
    assert_close(module(rows)[0], torch.tensor(expected), rtol=1e-9, atol=0)


def test_wavelets_have_unit_gain_and_are_an_octave_wide():
    time = torch.arange(30_000, dtype=torch.float64) / 1000
    for index, rate in enumerate(RATES):
        cosines = torch.cos(2 * math.pi * rate * torch.tensor([2 / 3, 1, 4 / 3])[:, None] * time)
        energies = GaborModulation()(cosines[None])[0, :, index]
        assert energies.tolist() == pytest.approx([1 / 8, 1 / 4, 1 / 8], rel=0.06)


@pytest.mark.parametrize("frequency", [150, 440, 872, 1400])
def test_steady_tone_excites_its_own_channels_and_no_fast_rate(frequency):
    spectrogram = AuditorySpectrogram()(tone(frequency, seconds=3))[0, :, 700:-700]
    channel = spectrogram.mean(dim=1).argmax()
    assert abs(channel - 24 * math.log2(frequency / 100)) <= 3
    if frequency > 800:  # sampled without a low-pass, 872 Hz would fold to 128 Hz at 1e-3
        energies = GaborModulation()(spectrogram[None])[0, channel]
        assert energies.max() < 1e-4 * spectrogram[channel].mean() ** 2


@pytest.mark.parametrize("rate", RATES)
def test_modulated_tone_peaks_at_its_rate(rate):
    # A high carrier, whose filters are wide enough for the sidebands, and no compression to add harmonics.
    energies = SpectroTemporalModulation(**WIDE, gain=0.1)(tone(5000, rate=rate))[0].sum(dim=0)
    unmodulated = SpectroTemporalModulation(**WIDE, gain=0.1)(tone(5000))[0].sum(dim=0)
    assert RATES[(energies - unmodulated).argmax()] == rate


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize(
    "settings",
    [{}, WIDE, {"channels": 15, "q": 4, "gain": 100}, {"channels": 31, "cutoff": 900, "tau": 0.008}],
)
def test_kernels_match_the_modules(front_end, settings):
    module, waves, lengths = front_end(**settings), noise(2, 4000).cumsum(1), torch.tensor([4000, 1237])
    expected = module(waves.double(), lengths)
    assert_near(module(waves, lengths), expected, 1e-4)
    assert_near(module.definition(waves, lengths), expected, 1e-4)


@pytest.mark.parametrize("frames", [2, 5, 9, 17, 40, 60, 100, 150, 300, 700])
def test_kernel_matches_at_every_kind_of_transform_size(frames):
    module, wave = SpectroTemporalModulation(**SMALL, rates=(300.0, 350.0)), noise(1, 16 * frames)
    assert_close(module(wave), module(wave.double()).float(), rtol=1e-3, atol=0)


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("settings", [{}, WIDE, SMALL, {"channels": 23, "gain": 100, "cutoff": 900}])
def test_kernels_find_the_filters_gradient(front_end, settings):
    module, waves = front_end(**settings, trainable=True), noise(2, 3000).cumsum(1)
    parameters = list(module.parameters())
    for parameter in parameters:
        parameter.data = 0.01 * noise(len(parameter))
    fused, defined = (module(clips, [3000, 1237]) for clips in (waves, waves.double()))
    arriving = noise(*fused.shape)
    gradients = (torch.autograd.grad(result, parameters, arriving) for result in (fused, defined))
    for actual, expected in zip(*gradients, strict=True):
        assert_near(actual, expected, 3e-3)


def test_kernels_are_chosen_unless_the_waveform_needs_a_gradient(monkeypatch):
    fixed, trainable = (SpectroTemporalModulation(**SMALL, trainable=flag) for flag in (False, True))
    wave = noise(1, 500)
    assert fixed(wave.clone().requires_grad_()).requires_grad
    assert not list(fixed.parameters())
    monkeypatch.setattr(SpectroTemporalModulation, "definition", None)
    assert trainable(wave).requires_grad
    with torch.no_grad():
        assert_close(trainable(wave), fixed(wave), rtol=1e-3, atol=0)


def test_kernels_restore_the_floating_point_mode():
    SpectroTemporalModulation()(noise(1, 100))
    assert np.float32(1e-30) * np.float32(1e-10) > 0


def test_kernels_work_without_wide_vectors_and_importing_stays_light(tmp_path):
    script = """
import sys, torch
from ser.features import Entropies, SpectroTemporalModulation, entropies
assert not {"scipy", "numba", "torchaudio", "nnAudio", "pytorch_lightning"} & set(sys.modules)
wave, module = torch.randn(1, 2000, generator=torch.Generator().manual_seed(0)), SpectroTemporalModulation()
torch.testing.assert_close(module(wave), module(wave.double()).float(), rtol=1e-3, atol=0)
torch.testing.assert_close(entropies(wave), Entropies().definition(wave, torch.tensor([2000])))
assert sys.modules["ser.kernels.vectors"].LANES == 8
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_the_loop_for_wide_vectors_equals_the_module_on_any_processor(tmp_path):
    script = """
import torch
from ser.kernels import vectors
vectors.LANES = 16  # LLVM divides them where it must
from ser.features import AuditorySpectrogram
wave, module = torch.randn(1, 2000, generator=torch.Generator().manual_seed(0)), AuditorySpectrogram()
torch.testing.assert_close(module(wave), module(wave.double()).float(), rtol=1e-3, atol=1e-5)
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True
    )


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 0), (torch.float64, 1e-10)])
def test_clip_does_not_depend_on_its_batch_or_padding(front_end, dtype, tolerance):
    module, waves, lengths = front_end(channels=20), noise(4, 5000, dtype=dtype), [5000, 1001, 16, 7]
    for row, (length, padding) in enumerate(zip(lengths, [0, math.nan, math.inf, 1e30], strict=True)):
        waves[row, length:] = padding
    for row, result in enumerate(module(waves, lengths=lengths)):
        alone = module(waves[row : row + 1, : lengths[row]])[0]
        assert_near(result[:, : alone.shape[1]], alone, tolerance)
        assert not result[:, alone.shape[1] :].any()


def test_loudness_and_offset_do_not_matter():
    module, wave = SpectroTemporalModulation(), noise(1, 3000)
    for changed in (1e-6 * wave, 1e30 * wave, wave + 5):
        assert_close(module(changed), module(wave), rtol=1e-3, atol=0)


def test_long_clip_is_the_same_in_chunks_and_keeps_little_for_its_gradient(monkeypatch):
    module = AuditorySpectrogram(low=800, high=3000, channels=24, trainable=True).double()
    wave = noise(1, 20_001, dtype=torch.float64).requires_grad_()

    def run():
        saved = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t.numel()) or t, lambda t: t):
            result = module(wave)
        return result, torch.autograd.grad(result.square().sum(), [wave, *module.parameters()]), sum(saved)

    whole, whole_gradients, whole_saved = run()
    monkeypatch.setattr(cochlea, "CHUNK", 4096)
    chunked, gradients, saved = run()
    assert_near(chunked, whole, 1e-9)
    assert_close(gradients, whole_gradients)
    assert saved < whole_saved / 5


@pytest.mark.parametrize("front_end", FRONT_ENDS)
@pytest.mark.parametrize("samples", [1, 2, 15, 400])
def test_silence_and_tiny_clips_give_finite_values_and_gradients(front_end, samples):
    module = front_end(**SMALL, trainable=True)
    waves = torch.stack(
        [torch.zeros(samples), torch.full((samples,), 0.3), noise(samples), 1e-42 * noise(samples)]
    )
    waves = torch.nn.functional.pad(waves, (0, 3), value=math.nan).requires_grad_()
    result = module(waves, [samples] * 4)
    gradients = torch.autograd.grad(result.sum(), [waves, *module.parameters()])
    with torch.no_grad():
        fused = module(waves, [samples] * 4)
    assert all(tensor.isfinite().all() for tensor in (result, fused, *gradients))
    assert not result[:2].any() and not fused[:2].any()
    assert not gradients[0][:, samples:].any()


@pytest.mark.parametrize("spread", [0, 0.1])
def test_gradients_of_the_waveform_and_every_parameter(spread):
    module = SpectroTemporalModulation(**SMALL, rates=(64.0, 200.0), trainable=True).double()
    names, parameters = zip(*module.named_parameters(), strict=True)
    assert len(names) == 4

    def log_energies(waves, *values):
        return functional_call(module, dict(zip(names, values, strict=True)), (waves, [150, 99])).log()

    inputs = [noise(2, 150, dtype=torch.float64), *(spread * noise(len(p)).double() for p in parameters)]
    assert torch.autograd.gradcheck(
        log_energies, [x.requires_grad_() for x in inputs], eps=1e-7, fast_mode=True
    )


@pytest.mark.parametrize("shift", [-1e4, 1e4])
def test_filters_stay_stable_however_far_they_are_trained(shift):
    module, wave = SpectroTemporalModulation(**WIDE, channels=12, trainable=True), noise(1, 8000)
    with torch.no_grad():
        before = module(wave)
        for parameter in module.parameters():
            parameter.fill_(shift)
        after = module(wave)
        filterbank = module.spectrogram.filterbank
        memory = int(filterbank.memory * SAMPLE_RATE)
        response = filterbank(torch.eye(1, memory + 1000, dtype=torch.float64)).abs()
    assert filterbank.centres.max() < SAMPLE_RATE / 2
    assert response[..., memory:].max() < 1e-10
    assert not torch.allclose(after, before, rtol=0.1, atol=0)
    assert_near(after, module(wave.double()), 1e-3)


def test_trained_filters_survive_saving():
    module, wave = SpectroTemporalModulation(**SMALL, trainable=True), noise(1, 800)
    module(wave).log().sum().backward()
    torch.optim.Adam(module.parameters(), lr=0.1).step()
    restored = SpectroTemporalModulation(**module.settings)
    assert not torch.equal(restored(wave), module(wave))
    restored.load_state_dict(module.state_dict())
    assert torch.equal(restored(wave), module(wave))


def test_half_precision_does_not_reach_the_filters():
    module, wave = SpectroTemporalModulation(**SMALL, trainable=True), noise(1, 800).bfloat16()
    with torch.autocast("cpu"):
        mixed = module(wave)
    assert torch.equal(mixed, module(wave.float()))


def test_every_tensor_follows_the_device():
    waves = torch.empty(2, 100, device="meta")
    assert AuditorySpectrogram().to("meta")(waves, [100, 3]).shape == (2, 97, 7)
    assert SpectroTemporalModulation(trainable=True).to("meta")(waves).shape == (2, 97, 8)
    assert LeakyIntegration(0.004)(LateralInhibition()(waves[None])).is_meta


@pytest.mark.parametrize("feature", [*FRONT_ENDS, Entropies])
@pytest.mark.parametrize(
    ("waves", "lengths", "message"),
    [
        (torch.zeros(9), None, "shape"),
        (torch.zeros(2, 1, 9), None, "shape"),
        (torch.zeros(2, 0), None, "empty"),
        (np.zeros((2, 9)), None, "tensor"),
        (torch.zeros(2, 9, dtype=torch.int16), None, "floating-point"),
        (torch.tensor([[0, math.nan, 1]]), None, "NaN"),
        (torch.tensor([[math.inf, 0, 1]]).double(), None, "infinite"),
        (torch.zeros(2, 9), [9], "each of the 2"),
        (torch.zeros(2, 9), torch.tensor(9), "each of the 2"),
        (torch.zeros(2, 9), [9, 10], "from 1 to 9"),
        (torch.zeros(2, 9), [9, 0], "from 1 to 9"),
        (torch.zeros(2, 9), torch.tensor([1.0, 1.0]), "whole numbers"),
        (torch.zeros(2, 9), torch.ones(2, 1, dtype=torch.long), "whole numbers"),
    ],
)
def test_bad_input_is_named(feature, waves, lengths, message):
    with pytest.raises(UserError, match=message):
        feature()(waves, lengths)


@pytest.mark.parametrize(
    "setting",
    [
        {"high": 8000},
        {"low": 2000},
        {"low": -1},
        {"channels": 1},
        {"q": 0.5},
        {"q": 500},
        {"gain": 1e30},
        {"cutoff": 9000},
        {"tau": 4},
        {"rates": ()},
        {"rates": (2, 600)},
    ],
)
def test_bad_setting_is_named(setting):
    with pytest.raises(UserError, match=next(iter(setting))):
        SpectroTemporalModulation(**setting)


@pytest.mark.corpus
@pytest.mark.parametrize("settings", [{}, WIDE])
def test_kernels_match_the_modules_on_speech(real_speech, settings):
    module = SpectroTemporalModulation(**settings)
    for clip in real_speech[::5]:
        assert_close(module(clip[None]), module(clip[None].double()).float(), rtol=1e-3, atol=0)


@pytest.mark.gpu
@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_gpu_matches_cpu(front_end):
    module, waves, lengths = front_end(trainable=True), noise(3, 200_000), torch.tensor([200_000, 30_001, 5])
    results = []
    for device in ("cpu", "cuda"):
        result = module.to(device)(waves.to(device), lengths.to(device))
        results.append([result, *torch.autograd.grad(result.sum(), list(module.parameters()))])
    for on_cpu, on_gpu in zip(*results, strict=True):
        assert_near(on_gpu, on_cpu, 1e-2 if on_cpu.ndim == 1 else 1e-4)
