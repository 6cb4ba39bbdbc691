"""Approximate and sample entropy: the kernel and the torch definition against antropy and plain counting."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from ser.errors import UserError
from ser.features import Entropies, entropies
from ser.kernels.entropy import template_matches
from ser.kernels.sorting import ascending_order


def by_definition(waves, lengths=None, tolerance=0.2):
    return Entropies(tolerance).definition(waves, torch.tensor(lengths or [waves.shape[1]] * len(waves)))


both_paths = pytest.mark.parametrize("path", [entropies, by_definition])


def wave(kind, samples):
    noise = np.random.default_rng(0).standard_normal(samples)
    return {
        "noise": noise,
        "walk": noise.cumsum(),
        "tone": np.sin(0.05 * np.arange(samples)),
        "few levels": (3 * noise).round(),
        "mostly silent": noise * (np.arange(samples) % 1000 < 100),
        "ramp": np.arange(samples, dtype=float),
    }[kind]


KINDS = ["noise", "walk", "tone", "few levels", "mostly silent", "ramp"]


def by_antropy(clip, tolerance=0.2):
    import antropy

    radius = float(tolerance * clip.std())
    values = [entropy(clip, 2, radius) for entropy in (antropy.app_entropy, antropy.sample_entropy)]
    return torch.tensor([values], dtype=torch.float64)


def assert_same(actual, expected):
    assert_close(actual, expected, rtol=0, atol=1e-11)


@both_paths
@pytest.mark.parametrize(
    ("kind", "samples"), list(zip(KINDS, [300, 511, 512, 1025, 2048, 1700], strict=True))
)
def test_equal_to_antropy(path, kind, samples):
    clip = wave(kind, samples)
    assert_same(path(torch.from_numpy(clip)[None]), by_antropy(clip))


@both_paths
@pytest.mark.parametrize("tolerance", [0.05, 1.0, 50.0])
def test_other_tolerances(path, tolerance):
    clip = wave("walk", 1200)
    assert_same(path(torch.from_numpy(clip)[None], tolerance=tolerance), by_antropy(clip, tolerance))


@pytest.mark.parametrize(
    ("kind", "samples"), [*((kind, 5120) for kind in KINDS), ("mostly silent", 100_001), ("noise", 250_000)]
)
def test_kernel_counts_what_a_direct_comparison_counts(kind, samples):
    clip = wave(kind, samples).astype(np.float32)
    exact, radius = clip.astype(float), 1.0  # on "few levels", many differences equal the radius
    pairs, triples = template_matches(exact, ascending_order(clip), radius)
    for start in np.linspace(0, samples - 3, 60, dtype=int):
        first, second, third = (abs(exact - value) <= radius for value in exact[start : start + 3])
        assert pairs[start] == (first[:-1] & second[1:]).sum()
        assert triples[start] == (first[:-2] & second[1:-1] & third[2:]).sum()


def test_radix_sort_orders_every_kind_of_float():
    values = np.append(wave("noise", 999) ** 9, [0.0, -0.0, 1e-44, -1e-44, 3e38, -3e38]).astype(np.float32)
    assert np.array_equal(values[ascending_order(values)], np.sort(values))


@both_paths
def test_clip_does_not_depend_on_its_batch_or_padding(path):
    lengths = [900, 513, 40, 2]
    waves = torch.from_numpy(np.stack([wave(kind, 900) for kind in KINDS[:4]]))
    alone = torch.cat([entropies(clip[None, :length]) for clip, length in zip(waves, lengths, strict=True)])
    waves[1, 513:], waves[2, 40:], waves[3, 2:] = math.nan, 0, -math.inf
    assert_same(path(waves, lengths), alone)


@both_paths
@pytest.mark.parametrize("samples", [1, 2, 3, 4, 1024])
def test_silence_has_no_entropy(path, samples):
    waves = torch.tensor([[0.0], [0.1]], dtype=torch.float64).expand(2, samples)
    assert_same(path(waves), torch.zeros(2, 2, dtype=torch.float64))


@both_paths
@pytest.mark.parametrize(("samples", "possible_pairs"), [(3, 1), (4, 1), (10, 28)])
def test_sample_entropy_is_its_upper_bound_when_nothing_matches(path, samples, possible_pairs):
    approximate, sample = path(torch.arange(float(samples))[None])[0].tolist()
    assert approximate == pytest.approx(math.log((samples - 2) / (samples - 1)))
    assert sample == pytest.approx(math.log(possible_pairs))


def test_feature_passes_its_tolerance_and_gives_no_gradient():
    waves = torch.from_numpy(wave("noise", 600)).float()[None].requires_grad_()
    result = Entropies(tolerance=0.5)(waves)
    assert result.dtype == torch.float32 and not result.requires_grad
    assert_close(result, by_antropy(waves[0].detach().double().numpy(), 0.5).float())
    with pytest.raises(UserError, match="tolerance"):
        entropies(waves, tolerance=0)


def test_definition_follows_the_device_in_linear_memory():
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            result = operation(*args, **(kwargs or {}))
            sizes.append(result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    with Sizes():
        result = entropies(torch.empty(2, 100, device="meta"), [100, 3])
    assert result.is_meta and result.shape == (2, 2)
    assert max(sizes) <= 10 * 2 * 100


@pytest.mark.corpus
def test_equal_to_antropy_on_speech(real_speech):
    for clip in real_speech[::7]:
        clip = clip[4000:12_000]
        expected = by_antropy(clip.double().numpy())
        assert_same(entropies(clip[None].double()), expected)
        assert_close(entropies(clip[None]), expected.float())


@pytest.mark.gpu
def test_gpu_matches_cpu_on_two_minutes_in_bounded_memory():
    waves = torch.from_numpy(np.stack([wave(kind, 1_920_000) for kind in ("mostly silent", "noise")]))
    lengths = [1_920_000, 30_001]
    torch.cuda.reset_peak_memory_stats()
    assert_close(entropies(waves.cuda(), lengths).cpu(), entropies(waves, lengths), rtol=0, atol=1e-9)
    assert torch.cuda.max_memory_allocated() < 4 * 2**30
