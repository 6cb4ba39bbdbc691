"""LBG codebooks, and the stages that turn tracks into vectors."""

import numpy as np
import pytest
import torch
from support import training_rows

from ser.frames import Frames, split
from ser.stages.codebooks import Quantise, lbg, principal_projection
from ser.stages.projection import PCA
from ser.stages.summaries import Moments, Resample, TrackStatistics
from ser.support.distances import nearest


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def track(*clips):
    values = torch.tensor([value for clip in clips for value in clip], dtype=torch.float32)
    return Frames(values[:, None], torch.tensor([len(clip) for clip in clips]))


POINTS = {
    "gaussian": noise(2000, 12),
    "heavy tails": noise(2000, 1) ** 5,
    "far from the origin": 1e4 + noise(2000, 2),
    "mostly silence": noise(2000, 1).clamp_min(1.5),
}


@pytest.mark.parametrize("size", [5, 16])
@pytest.mark.parametrize("name", POINTS)
def test_distortion_never_rises_and_no_cell_is_empty(name, size):
    points = POINTS[name].double()
    words, distortions = lbg(points, size)
    errors, cells = torch.cdist(points, words, compute_mode="donot_use_mm_for_euclid_dist").min(dim=1)
    assert (np.diff(distortions) <= 1e-12 * distortions[0]).all()
    assert distortions[-1] == pytest.approx(float(errors.square().mean()))
    assert distortions[-1] < 0.9 * distortions[0]
    assert len(cells.unique()) == len(words) == size


def test_lbg_reaches_the_optimal_quantiser_of_a_gaussian():
    words, _ = lbg(noise(100_000, 1), 4, iterations=100, threshold=1e-6)
    # Max's table of optimal levels.
    assert words.flatten().sort().values.tolist() == pytest.approx([-1.51, -0.453, 0.453, 1.51], abs=0.03)


@pytest.mark.parametrize("values", [[3.0], [0.0] * 40, [1.0, 2.0, 7.0]])
def test_fewer_distinct_points_than_words_are_kept_exactly(values):
    points = torch.tensor(values)[:, None]
    words, _ = lbg(points, 16)
    assert words.isfinite().all()
    torch.testing.assert_close(words[nearest(points, words)[1]], points)


def test_the_first_of_equally_near_centres_wins():
    rows, centres = (3 * noise(20_000, 2)).round(), (2 * noise(16, 2, seed=1)).round()
    expected = (rows[:, None] - centres).square().sum(dim=2).min(dim=1)
    torch.testing.assert_close(nearest(rows.requires_grad_(), centres), tuple(expected), atol=0, rtol=0)


def test_words_on_a_line_keep_their_order_and_spacing():
    places = torch.tensor([-2.0, 0.0, 1.0, 5.0])
    for direction in ([0.6, 0.8], [-0.6, 0.8]):
        torch.testing.assert_close(principal_projection(places[:, None] * torch.tensor(direction)), places)


def test_every_clip_is_encoded_with_every_class_codebook():
    clips = track([0, 1], [10, 11], [0, 1])
    stage = Quantise(words=2, per_class=True)
    stage.fit(clips, training_rows(torch.tensor([0, 1, 0]), ("low", "high")))
    assert stage(clips).values.tolist() == [[0, 10], [1, 10], [1, 10], [1, 11], [0, 10], [1, 10]]


@pytest.mark.parametrize("per_class", [False, True])
def test_a_training_clip_is_encoded_alike_whatever_its_label(per_class):
    values = noise(20, 30, 3)
    values[1] = values[0]
    clips = Frames(values.flatten(0, 1), torch.full((20,), 30))
    stage = Quantise(per_class=per_class)
    stage.fit(clips, training_rows(torch.arange(20) % 2, ("a", "b")))
    first, twin, other, *_ = split(stage(clips))
    assert torch.equal(first.values, twin.values)
    assert not torch.equal(first.values, other.values)


def test_resampling_agrees_with_numpy():
    clips = [[4.0], [1.0, 3.0], noise(23).tolist()]
    expected = [np.interp(np.linspace(0, len(clip) - 1, 7), range(len(clip)), clip) for clip in clips]
    np.testing.assert_allclose(Resample(7)(track(*clips)), expected, atol=1e-5)


def five_statistics(values):
    return [np.mean(values), np.std(values), max(values), min(values), np.ptp(values)]


@pytest.mark.parametrize(
    ("skip_zeros", "clip", "counted", "steps"),
    [
        (False, [2, 0, 5, 6], [2, 0, 5, 6], [-2, 5, 1]),
        (False, [7], [7], [0]),
        (True, [0, 100, 110, 0, 200, 170], [100, 110, 200, 170], [10, -30]),
        (True, [100, 0, 120], [100, 120], [0]),
        (True, [0, 0], [0], [0]),
    ],
)
def test_track_statistics_ignore_gaps_and_neighbouring_clips(skip_zeros, clip, counted, steps):
    statistics = TrackStatistics(skip_zeros)(track([50, 60], clip, [70]))[1]
    np.testing.assert_allclose(statistics, five_statistics(counted) + five_statistics(steps), atol=1e-4)


def test_moments_are_the_mean_and_the_reduced_covariance():
    clips = Frames(noise(30, 6), torch.tensor([12, 1, 17]))
    stage = Moments(PCA(components=3))
    stage.fit(clips, training_rows(torch.tensor([0, 1, 0]), ("a", "b")))
    for clip, vector in zip(split(clips), stage(clips), strict=True):
        covariance = stage.reduction(clip.values).T.cov(correction=0)
        expected = np.concatenate([clip.values.mean(dim=0), covariance.numpy()[np.triu_indices(3)]])
        np.testing.assert_allclose(vector, expected, atol=1e-5)
