"""Frame voting, one network for each gender, and what holds for every part that takes frames."""

from dataclasses import replace

import pytest
import torch
from safetensors.torch import load, save
from support import training_rows

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.cepstra import FrameMFCC
from ser.features.pitch import MeanPitch
from ser.features.tagged import TaggedFrames
from ser.frames import Frames, concatenate, split
from ser.heads.by_gender import ByGender
from ser.heads.mlp import MLP
from ser.heads.nearest import NearestReference
from ser.heads.rbfn import RBFN, ClusteredRBF
from ser.heads.threshold import Threshold
from ser.heads.voting import FrameVote, vote
from ser.parts import Feature
from ser.pipeline.method import Method
from ser.pipeline.trunk import Trunk
from ser.stages.codebooks import Quantise
from ser.stages.dictionaries import WordSpace, WordWeights
from ser.stages.projection import PCA, Fisher
from ser.stages.summaries import Moments


def one_clip(scores):
    return Frames(torch.tensor(scores, dtype=torch.float32), torch.tensor([len(scores)]))


def test_a_majority_beats_a_confident_minority():
    assert vote(one_clip([[0.1, 0]] * 3 + [[0, 1e4]] * 2)).argmax() == 0


@pytest.mark.parametrize("votes", [1, 5000])
@pytest.mark.parametrize("winner", [0, 1])
def test_summed_scores_break_a_tie(winner, votes):
    scores = torch.eye(2)
    scores[winner, winner] = 1.01
    assert vote(one_clip(scores.tolist() * votes)).argmax() == winner


def test_probabilities_are_the_shares_of_the_votes():
    scores = vote(one_clip([[1, 0, -1e4]] * 75 + [[0, 1, -1e4]] * 25))
    assert scores.isfinite().all()
    assert scores.softmax(dim=1)[0].tolist() == pytest.approx([0.75, 0.25, 0], abs=0.005)


def test_classes_are_balanced_by_frames_not_by_clips():
    # Zeros are most of the short clip, and a small part of the long one that still outnumbers them.
    long, short = [[0.0]] * 100 + [[1.0]] * 900, [[0.0]] * 8 + [[1.0]] * 2
    head = FrameVote(RBFN())
    head.fit(
        concatenate([one_clip(long), one_clip(short)]), training_rows(torch.arange(2), ("long", "short"))
    )
    assert head(concatenate([one_clip([[1.0]]), one_clip([[0.0]])])).argmax(dim=1).tolist() == [0, 1]


def test_a_voter_must_take_vectors():
    with pytest.raises(UserError, match="must take vectors"):
        FrameVote(FrameVote(RBFN()))


def by_gender(voter=None):
    return ByGender(FrameVote(voter or NearestReference()), Threshold())


def voices(*clips):
    """Clips of two frames, each given as (feature, pitch)."""
    return concatenate([one_clip([clip, clip]) for clip in clips])


def test_pitch_picks_the_expert_and_an_unseen_class_comes_last():
    # The same feature means opposite things in the two genders; only men have class "a".
    clips = voices((0, 220), (1, 230), (0, 110), (1, 120), (2, 100), (2, 240))
    genders = ("female", "female", "male", "male", "male", "")
    head = by_gender()
    head.fit(clips, training_rows(torch.tensor([1, 2, 2, 1, 0, 2]), ("a", "b", "c"), genders=genders))
    scores = head(voices((0, 200), (0, 130), (1, 130), (1, 200), (2, 130), (2, 200)))
    assert scores.argmax(dim=1).tolist() == [1, 2, 1, 2, 0, 2]
    assert scores[[0, 3, 5]].softmax(dim=1)[:, 0].max() < 1e-6


def test_an_expert_left_with_one_class_learns_from_all_clips():
    head = by_gender()
    head.fit(
        voices((0, 220), (1, 110)), training_rows(torch.arange(2), ("a", "b"), genders=("female", "male"))
    )
    assert head(voices((1, 220), (0, 110))).argmax(dim=1).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("genders", "missing"), [(("male", ""), "female"), (("female",), "male"), ((), "female or male")]
)
def test_both_genders_are_required(genders, missing):
    with pytest.raises(UserError, match=f"none is marked {missing}\\."):
        by_gender().check(("a", "b"), genders)


def test_frames_without_a_pitch_column_are_refused():
    clips = concatenate([one_clip([[0, 1], [0, 2]]), one_clip([[1, 3]])])
    with pytest.raises(UserError, match="mfcc_by_gender"):
        by_gender().fit(clips, training_rows(torch.arange(2), ("a", "b"), genders=("female", "male")))


def test_a_method_that_cannot_supply_pitch_is_refused_before_anything_is_computed():
    class OwnFrames(Feature):
        gives = "frames"

        def __init__(self):
            super().__init__()

    def method(feature):
        return Method({"frames": feature}, Trunk({"frames": []}, []), {"by_gender": by_gender()})

    with pytest.raises(UserError, match="mfcc_by_gender"):
        method(FrameMFCC())
    for feature in (TaggedFrames(FrameMFCC(), MeanPitch()), OwnFrames()):
        assert method(feature).primary == "by_gender"


def test_tagged_frames_end_with_their_own_clips_pitch():
    pitches, lengths = torch.tensor([[120.0], [240.0]]), torch.tensor([8000, 5000])
    waves = (pitches * torch.arange(8000) / SAMPLE_RATE).frac() - 0.5
    frames = TaggedFrames(FrameMFCC(), MeanPitch())(waves, lengths)
    torch.testing.assert_close(frames.values[:, :-1], FrameMFCC()(waves, lengths).values)
    torch.testing.assert_close(frames.values[:, -1:], pitches[frames.clips], rtol=0.02, atol=0)


PARTS = {
    "quantise": Quantise,
    "quantise per class": lambda: Quantise(per_class=True),
    "word weights": WordWeights,
    "word space": lambda: WordSpace(PCA(), Fisher()),
    "moments": lambda: Moments(PCA(components=3)),
    "rbfn": lambda: FrameVote(RBFN()),
    "clustered rbf": lambda: FrameVote(ClusteredRBF(epochs=1)),
    "mlp": lambda: FrameVote(MLP(epochs=2)),
    "nearest": lambda: FrameVote(NearestReference(per_class=10)),
    "by gender": lambda: by_gender(MLP(epochs=2)),
}


def awkward_clips():
    """With clips of one frame, a silent clip, and a class of one clip."""
    lengths = torch.tensor([9, 1, 14, 6, 20, 11, 1])
    clips = Frames(torch.rand(62, 6, generator=torch.Generator().manual_seed(0)), lengths)
    clips.values[:, -1] = torch.tensor([2.0, 2, 1, 0, 1, 2, 1])[clips.clips]
    clips.values[clips.clips == 3] = 0
    genders = ("female", "female", "male", "", "male", "female", "male")
    return clips, training_rows(torch.tensor([0, 1, 0, 1, 1, 0, 2]), ("a", "b", "c"), genders=genders)


def numbers(value):
    return value.values if isinstance(value, Frames) else value


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", PARTS)
def test_a_saved_part_gives_the_same_outputs_one_clip_at_a_time(name, device):
    clips, rows = awkward_clips()
    part, restored = PARTS[name](), PARTS[name]()
    part.fit(clips.to(device), replace(rows, target=replace(rows.target, labels=rows.labels.to(device))))
    restored.load_state_dict(load(save(part.state_dict())))
    together = numbers(part(clips.to(device))).cpu()
    assert together.isfinite().all()
    alone = numbers(concatenate([restored(clip) for clip in split(clips)]))
    torch.testing.assert_close(alone, together, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", PARTS)
def test_fitting_ignores_the_global_random_state(name):
    states = []
    for global_seed in (1, 2):
        torch.manual_seed(global_seed)
        part = PARTS[name]()
        part.fit(*awkward_clips())
        states.append(part.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)
