import numpy as np
import pytest

from ser.data import check
from ser.data.protocols import BySpeaker, Holdout, KFold
from ser.data.table import make_table
from ser.errors import UserError


def clips(count=120, speakers=6, labels=3, **columns):
    rows = (
        {
            "path": f"{n}.wav",
            "label": "abcd"[n % labels],
            "speaker": f"s{n // labels % speakers}" if speakers else "",
        }
        | {name: value(n) for name, value in columns.items()}
        for n in range(count)
    )
    content = columns.get("content", str)
    contents, timbres = [content(n) for n in range(count)], np.random.default_rng(0).normal(size=(count, 8))
    measured = {"seconds": 1.0, "rate": 16_000, "level": -20.0, "timbre": list(timbres)}
    return make_table(rows).assign(content=contents, copy_of=contents, alias="", **measured)


def divided(table, split, column):
    return any(set(table[column][fold.train]) & set(table[column][fold.test]) for fold in split.folds)


@pytest.mark.parametrize(("speakers", "folds"), [(2, 2), (10, 10), (24, 10), (87, 10)])
def test_speaker_folds_test_each_clip_once_on_unseen_speakers(speakers, folds):
    split = BySpeaker().split(table := clips(600, speakers))
    assert len(split.folds) == folds
    assert sorted(np.concatenate([fold.test for fold in split.folds])) == list(range(600))
    assert not divided(table, split, "speaker")
    assert split.describe(table)["shares_speakers"] is False


def test_kfold_is_stratified_and_says_that_it_shares_speakers():
    split = KFold().split(table := clips())
    assert all(list(table["label"][fold.test].value_counts()) == [4, 4, 4] for fold in split.folds)
    assert split.describe(table)["shares_speakers"] is True


def test_without_speakers_they_are_estimated_unless_each_label_is_one_voice():
    split = BySpeaker().split(table := clips(speakers=0))
    assert sorted(np.concatenate([fold.test for fold in split.folds])) == list(range(120))
    assert "speakers are estimated" in split.describe(table)["description"]
    assert len(BySpeaker().split(clips(12, speakers=0)).folds) >= 4
    assert len(BySpeaker().split(clips(speakers=0, label=lambda n: "ab"[n < 2])).folds) >= 4
    table = clips(speakers=0, labels=2)
    table["timbre"] = [np.full(8, float(label == "a")) for label in table["label"]]
    assert "speakers may be shared" in BySpeaker().split(table).describe(table)["description"]


def test_holdout():
    table = clips(240, speakers=10, labels=4)
    assert not divided(table, by_speaker := Holdout().split(table), "speaker")
    assert len(by_speaker.folds[0].test) == 48 and "2 of 10 speakers" in by_speaker.words
    (fold,) = Holdout(0.2, unused=0.2, unseen_speakers=False).split(table).folds
    assert list(table["label"][fold.test].value_counts()) == [12] * 4
    assert len(fold.train) == 144 and not set(fold.train) & set(fold.test)


PROTOCOLS = [BySpeaker, KFold, Holdout, lambda seed: Holdout(unseen_speakers=False, seed=seed)]


@pytest.mark.parametrize("make", PROTOCOLS)
def test_the_seed_decides_the_split(make):
    first, again, other = (make(seed=seed).split(clips(300, 25)).folds[0].test.tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("make", PROTOCOLS)
@pytest.mark.parametrize(
    ("column", "links"),
    [
        ("content", {"content": lambda n: str(n // 6 * 6 + n % 3)}),
        ("group", {"group": lambda n: f"call {n // 6}"}),
        ("path", {"path": lambda n: f"{n // 6}.wav", "start": float}),
    ],
)
def test_copies_groups_and_segments_stay_together(make, column, links):
    table = clips(240, speakers=40, **links)
    assert not divided(table, make(seed=0).split(table), column)


def test_a_partly_filled_group_column_divides_no_file():
    table = clips(speakers=0, path=lambda n: f"{n // 6}.wav", start=float, group=lambda n: "" if n % 6 else n)
    assert not divided(table, KFold().split(table), "path")


def test_overlapping_segments_stay_on_one_side():
    """Each even segment shares half its audio with the next, and a tenth with the one before."""
    segments = {"path": lambda n: "play.wav", "start": lambda n: 1.4 * (n // 2) + 0.5 * (n % 2), "group": str}
    table = clips(**segments).assign(pair=np.arange(120) // 2)
    assert not divided(table, KFold().split(table), "pair")
    (fold,) = KFold().split(clips(**segments, split=lambda n: "test" if n in (10, 21) else "train")).folds
    assert set(range(120)) - set(fold.train) == {10, 11, 20, 21}
    sides = clips(**segments, channel=lambda n: n % 2, split=lambda n: "test" if n == 10 else "train")
    assert len(KFold().split(sides).folds[0].train) == 119


def test_a_group_column_frees_the_segments_of_one_file():
    table = clips(path=lambda n: "play.wav", start=float, group=str)
    assert len(BySpeaker().split(table).folds) == 6


def test_the_users_own_split_decides_but_copies_do_not_cross_it():
    table = clips(split=lambda n: "test" if n >= 100 else "train", content=lambda n: str(n % 119))
    (fold,) = KFold().split(table).folds
    assert (list(fold.train), list(fold.test)) == (list(range(1, 100)), list(range(100, 120)))
    folds = BySpeaker().split(clips(fold=lambda n: [10, 2][n // 60])).folds
    assert [(fold.name, fold.test[0]) for fold in folds] == [("2", 60), ("10", 0)]


@pytest.mark.parametrize(
    ("protocol", "table", "cause"),
    [
        (BySpeaker(), clips(labels=1), "a 120"),
        (BySpeaker(), clips(speakers=1), "s0 120"),
        (BySpeaker(), clips(5), "a 2, b 2, c 1"),
        (BySpeaker(), clips(group=lambda n: "one call"), "linked by groups"),
        (BySpeaker(), clips(speaker=lambda n: "x" * (n % 3)), "40 of 120 clips have no speaker"),
        (BySpeaker(), clips(labels=2, speaker=lambda n: "xy"[n % 2]), "under two labels"),
        (KFold(), clips(15), "a 5, b 5, c 5"),
        (KFold(), clips(split=lambda n: "train"), "two values"),
        (KFold(), clips(split=lambda n: ["train", "test", ""][n % 3]), "is empty for 2.wav"),
        (KFold(), clips(fold=lambda n: n // 60, group=lambda n: n % 7), "divides the groups"),
    ],
)
def test_refusals_give_the_counts(protocol, table, cause):
    with pytest.raises(UserError, match=cause):
        protocol.split(table)


def test_warnings():
    assert check.warnings(clips()) == []
    alike, conflicting = check.warnings(clips(content=lambda n: str({3: 0, 7: 5}.get(n, n))))
    assert "0.wav = 3.wav" in alike and "5.wav (c) = 7.wav (b)" in conflicting
    (giveaway,) = check.warnings(clips(speaker=lambda n: f"s{n % 6}"))
    assert "predicts 100%" in giveaway
