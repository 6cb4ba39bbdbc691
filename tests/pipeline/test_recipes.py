"""Augmentation, inner folds, tuning, fusion, and the protocols of other people's benchmarks."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import (
    QUICK,
    SIMPLE,
    predictions_of,
    probabilities,
    results_of,
    ser_command,
    train_on,
    training_rows,
)

import ser
from ser.audio.listening import band_of
from ser.augmentation import (
    MP3,
    Background,
    Mixed,
    NarrowBand,
    Noise,
    Pauses,
    Reverberation,
    Speed,
    Telephone,
)
from ser.heads.gamma import Gamma
from ser.heads.linear import Linear
from ser.heads.svm import SVM
from ser.parts import Inputs
from ser.pipeline.fusion import Fusion
from ser.pipeline.trunk import Trunk

CONTENT = "0123456789abcdef"
TIME = torch.arange(32_000) / 16_000
TONE = 0.3 * torch.sin(2 * torch.pi * 1_000 * TIME)


def decibels(wave):
    return 10 * wave.square().sum().log10().item()


def test_each_distortion_does_what_it_says():
    noisy = Noise(decibels=(12, 12)).of_clip(TONE, CONTENT)
    assert decibels(TONE) - decibels(noisy - TONE) == pytest.approx(12, abs=0.01)
    faster = Speed(factors=(1.25, 1.25)).of_clip(TONE, CONTENT)
    assert len(faster) == 25_600 and torch.fft.rfft(faster).abs().argmax() * 16_000 / len(faster) == 1_250
    echo = Reverberation(seconds=(0.5, 0.5), decibels=(6, 6)).of_clip((TIME == 0).float(), CONTENT)
    assert decibels(echo[:1]) - decibels(echo[1:]) == pytest.approx(6, abs=0.01)
    assert decibels(echo[1:800]) - decibels(echo[4_000:4_800]) == pytest.approx(30, abs=1.5)
    hum = 0.3 * torch.sin(2 * torch.pi * 80 * TIME)
    assert decibels(Telephone().of_clip(TONE, CONTENT)) == pytest.approx(decibels(TONE), abs=0.5)
    assert decibels(Telephone().of_clip(hum, CONTENT)) < decibels(hum) - 30
    assert band_of(Telephone().of_clip(noisy, CONTENT).numpy()) == "telephone_band"
    assert band_of(NarrowBand((8_000, 8_000)).of_clip(noisy, CONTENT).numpy()) == "telephone_band"
    assert decibels(TONE) - decibels(Background((7, 7)).of_clip(TONE, CONTENT) - TONE) == pytest.approx(
        7, abs=0.01
    )
    before, same, after = Pauses((2, 2), (30, 30)).of_clip(TONE, CONTENT).split(32_000)
    assert torch.equal(same, TONE) and decibels(TONE) - decibels(before) == pytest.approx(30, abs=1)
    coded = MP3().of_clip(TONE, CONTENT)
    assert not torch.equal(coded[: len(TONE)], TONE) and decibels(coded) == pytest.approx(
        decibels(TONE), abs=1
    )
    assert (
        len(Mixed([Speed((2, 2)), Noise(), Pauses()], [1, 0.5, 0]).of_clip(TONE, CONTENT)) == len(after) / 2
    )


@pytest.mark.parametrize("make", [Noise, Speed, Reverberation, Background, Pauses])
def test_a_copy_follows_from_content_and_seed(make):
    first = make().of_clip(TONE, CONTENT)
    assert torch.equal(first, make().of_clip(TONE, CONTENT))
    assert not torch.equal(first, make().of_clip(TONE, CONTENT[::-1]))
    assert not torch.equal(first, make(seed=1).of_clip(TONE, CONTENT))


@pytest.mark.parametrize(
    "make", [Noise, Speed, Reverberation, Telephone, Background, NarrowBand, Pauses, MP3]
)
def test_a_tiny_clip_survives(make):
    copy = make().of_clip(torch.tensor([0.1, -0.1]), CONTENT)
    assert len(copy) and copy.isfinite().all()


@pytest.fixture
def fits(monkeypatch):
    """The rows that each fit of the gamma head is handed."""
    seen, fit = [], Gamma.fit
    monkeypatch.setattr(Gamma, "fit", lambda self, inputs, rows: (seen.append(rows), fit(self, inputs, rows)))
    return seen


def test_copies_train_beside_their_originals_and_are_never_tested(voices, tmp_path, fits):
    overrides = ["augment=[noise,speed]", "tune={head.gamma.levels:[4,8]}", "protocol=holdout"]
    train_on(voices, tmp_path / "run", *SIMPLE, *overrides).succeeded()
    predictions = predictions_of(tmp_path / "run")
    assert len(predictions) == 16
    *inner, final = fits
    assert len(final.labels) == 3 * 48 and len(inner) == 2 * 3
    for rows in fits:
        assert set(np.unique(rows.origins, return_counts=True)[1]) == {3}
        assert not set(rows.speakers) & set(predictions["speaker"])
        assert len(rows.labels) == 3 * 16 * len(set(rows.speakers))


def test_inner_folds_hold_out_originals_of_other_speakers():
    units = tuple(np.repeat(np.arange(7), 6)) * 2
    rows = training_rows(
        torch.arange(84) % 3, tuple("abc"), units=units, distortions=("",) * 42 + ("noise",) * 42
    )
    folds = rows.inner_folds(4)
    assert len(folds) == 4 and sorted(torch.cat([held for _, held in folds]).tolist()) == list(range(42))
    assert all(not {units[i] for i in train} & {units[i] for i in held} for train, held in folds)


def test_a_test_distortion_leaves_the_model_alone(voices, tmp_path):
    for name, overrides in {"clean": [], "phone": ["test_distortion=telephone"]}.items():
        train_on(voices, tmp_path / name, *SIMPLE, *overrides).succeeded()
    clean, phone = (ser.load(tmp_path / name / "model.safetensors") for name in ("clean", "phone"))
    torch.testing.assert_close(clean.pipeline.state_dict(), phone.pipeline.state_dict())
    assert phone.info["temperature"] == clean.info["temperature"]
    assert phone.info["scores"]["uar"] < clean.info["scores"]["uar"]
    assert "telephone" in phone.info["protocol"]["description"]


def test_tuning_picks_the_better_setting_and_equals_a_run_with_it(voices, tmp_path):
    grid = "tune={method.branches.modulation.feature.high:[101,3200],augment:[[]]}"
    common = [*QUICK, "method=stm", "heads=[linear]", "method.use=[modulation]", "protocol=holdout"]
    common += ["method.branches.modulation.stages.cnn=null"]
    train_on(voices, tmp_path / "tuned", *common, grid).succeeded()
    train_on(voices, tmp_path / "fixed", *common, "method.high=3200").succeeded()
    assert results_of(tmp_path / "tuned")["chosen"]["1"]["method.branches.modulation.feature.high"] == 3200
    tuned, fixed = (
        ser.load(tmp_path / f / "model.safetensors").predict(voices["path"][:9]) for f in ("tuned", "fixed")
    )
    np.testing.assert_array_equal(probabilities(tuned), probabilities(fixed))


@pytest.mark.parametrize(
    ("grid", "cause"),
    [("{seed:[1,2]}", "seed"), ("{head.svm.c:[1,2]}", "primary"), ("{method.epoch:[1]}", "epoch")],
)
def test_a_grid_that_would_tune_nothing_is_refused(grid, cause):
    ser_command("train", f"tune={grid}").refused(cause)


def test_fusion_distrusts_a_member_that_only_memorises():
    generator, labels = torch.Generator().manual_seed(0), torch.arange(240) % 3
    features = {
        "noise": torch.randn(240, 400, generator=generator),
        "signal": torch.randn(240, 3, generator=generator) + 2 * torch.eye(3)[labels],
    }
    heads = {"noise": Linear(penalty=1e-4), "signal": Linear()}
    fusion = Fusion({name: Trunk({name: []}, []) for name in features}, heads)
    fusion.encode(
        {name: Inputs.of(each) for name, each in features.items()}, fit=training_rows(labels, tuple("abc"))
    )
    members = [
        head(features[name]).softmax(dim=1).log().std()
        for name, head in zip(features, fusion.heads, strict=True)
    ]
    noise, signal = fusion.weights * torch.stack(members)
    assert signal > 5 * noise


def test_a_fused_model_is_saved_whole(voices, tmp_path):
    (tmp_path / "conf" / "method").mkdir(parents=True)
    (tmp_path / "conf" / "method" / "both.yaml").write_text(
        "defaults: [hybrid, _self_]\nheads: [fused]\nfuse:\n"
        "  first: {use: [prosodic], head: '${head.svm}'}\n"
        "  second: {use: [spectral, wavelet], head: '${head.linear}'}"
    )
    overrides = ["--config-dir", tmp_path / "conf", "method=both", "protocol=holdout"]
    train_on(voices, tmp_path / "run", *QUICK, *overrides).succeeded()
    scored, results = predictions_of(tmp_path / "run"), results_of(tmp_path / "run")
    assert list(results["chosen"]["1"]["fusion_weights"]) == ["first", "second"]
    assert results["heads"]["fused"]["uar"] > 0.6
    predicted = ser.load(tmp_path / "run" / "model.safetensors").predict(scored["path"])
    assert list(predicted["prediction"]) == list(scored["prediction"])


@pytest.fixture
def corpora_of_voices(voices, tmp_path, monkeypatch):
    """A SAVEE of two voices, and an EMOVO of the other two that has no sadness."""
    codes = {
        "anger": ("a", "rab"),
        "happiness": ("h", "gio"),
        "neutral": ("n", "neu"),
        "sadness": ("sa", None),
    }
    for number, clip in enumerate(voices.itertuples()):
        speaker, (savee, emovo) = int(clip.speaker[-1]), codes[clip.label]
        if speaker < 2:
            name = f"savee/{['DC', 'JE'][speaker]}/{savee}{number:02}.wav"
        else:
            name = f"emovo/{emovo}-m{speaker}-b{number % 4}.wav"
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(clip.path, tmp_path / name)
    monkeypatch.setenv("SER_DATA", str(tmp_path))
    return tmp_path


def test_emobox_folds_are_read_from_its_files(corpora_of_voices):
    root = corpora_of_voices
    names = [f"{path.parent.name}_{path.name}" for path in sorted((root / "savee").rglob("*.wav"))]
    tested = {1: names[::3], 2: names[1::3]}
    for fold, test in tested.items():
        (folder := root / "the folds, 2024" / "savee" / f"fold_{fold}").mkdir(parents=True)
        for side, listed in (("test", test), ("train", set(names) - set(test))):
            lines = (json.dumps({"wav": f"downloads/savee/{name}"}) for name in listed)
            (folder / f"savee_{side}_fold_{fold}.jsonl").write_text("\n".join(lines))
    command = ["train", *SIMPLE, "data=savee", "protocol=emobox", f"output_dir={root / 'run'}"]
    ser_command(*command).refused("protocol.root")
    ser_command(*command, f"protocol.root={root / 'the folds, 2024'}").succeeded()
    for fold, rows in predictions_of(root / "run").groupby("fold"):
        assert ["_".join(path.split("/")[-2:]) for path in sorted(rows["path"])] == tested[int(fold)]
    assert results_of(root / "run")["protocol"]["shares_speakers"] is True


def test_cross_corpus_trains_on_the_others_over_shared_labels(corpora_of_voices, fits):
    run = corpora_of_voices / "run"
    command = ["train", *SIMPLE, "data=savee", "protocol=cross_corpus", f"output_dir={run}"]
    ser_command(*command, "protocol.train=[savee]").refused("protocol.train")
    ser_command(*command, "protocol.train=[emovo]").succeeded()
    (rows,) = fits
    assert set(rows.speakers) == {"emovo/M2", "emovo/M3"} and rows.classes == (
        "anger",
        "happiness",
        "neutral",
    )
    assert len(predictions_of(run)) == 24 and set(predictions_of(run)["speaker"]) == {"DC", "JE"}
    assert "emovo" in ser_command("info", run / "model.safetensors").out


@pytest.mark.parametrize("make", [Linear, SVM])
def test_copies_do_not_vouch_for_their_originals_when_a_head_tunes_itself(make):
    """On pure noise a head should be unsure, however many copies of each clip it has."""
    generator, labels = torch.Generator().manual_seed(0), torch.arange(90) % 2
    inputs, queries = torch.randn(2, 90, 200, generator=generator)
    copies = {"origins": tuple(range(90)) * 2, "distortions": ("",) * 90 + ("noise",) * 90}
    head = make()
    head.fit(inputs.repeat(2, 1), training_rows(labels.repeat(2), ("a", "b"), **copies))
    assert head(queries).softmax(dim=1).amax(dim=1).mean() < 0.62
