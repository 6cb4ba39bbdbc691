"""What must always hold, for every file in conf/method and each kind of target. A new method inherits it."""

import numpy as np
import pytest
import soundfile
import torch
from encoders import tiny_encoder_overrides, tiny_start_overrides
from support import (
    QUICK,
    RATED,
    RATINGS,
    annotated,
    predictions_of,
    probabilities,
    results_of,
    ser_command,
    train_on,
    voted,
)
from torch.nn.utils.rnn import pad_sequence

import ser
from ser.cli.config import Catalogue, compose
from ser.cli.methods import build_method
from ser.frames import Frames, split

METHODS = sorted(Catalogue().files("method"))
TESTED = ["voice2", "voice3"]
# Between them they have every part that reads ratings or votes. The other methods only recombine those.
RATING_METHODS = ["best_fused", "finetune", "hybrid", "plca_word_lda", "stm", "stm_learned", "vq_per_emotion"]
VOTING_METHODS = ["best_fused", "finetune", "mfcc_by_gender", "stm"]
CASES = [(method, "labels") for method in METHODS]
CASES += [(method, "ratings") for method in RATING_METHODS] + [(method, "votes") for method in VOTING_METHODS]


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def table(case, voices):
    """Two speakers to train on and two to test on. The gender method gets two emotions."""
    table = voices.assign(split=np.where(voices["speaker"].isin(TESTED), "test", "train"))
    table = table[table["label"].isin(["happiness", "sadness"])] if case[0] == "pitch" else table
    return table if case[1] == "labels" else annotated(table)


@pytest.fixture(scope="module")
def settings(case, table, tmp_path_factory):
    known = compose([f"method={case[0]}"])["method"]
    overrides = [*QUICK, f"method={case[0]}", *["method.epochs=8"] * ("epochs" in known)]
    overrides += {"labels": [], "ratings": [RATED], "votes": [voted(table)]}[case[1]]
    if "filter_learning_rate" in known:  # training through all 97 filters would take minutes
        overrides += ["method.channels=9", "method.low=400"]
    overrides += tiny_start_overrides(tmp_path_factory.mktemp("start")) if "start" in known else []
    return overrides + (tiny_encoder_overrides(tmp_path_factory.mktemp("tiny")) if "encoder" in known else [])


@pytest.fixture(scope="module")
def run(case, settings, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp(case[0]) / "run"
    train_on(table, folder, *settings).succeeded()
    return folder


@pytest.fixture(scope="module")
def model(run):
    return ser.load(run / "model.safetensors")


@pytest.fixture(scope="module")
def waves(voices):
    return [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in voices["path"][::21]]


def outputs(table):
    """The probabilities or predicted ratings of a run, or of `predict`."""
    if "prediction" in table:
        return probabilities(table)
    return table[[f"predicted_{name}" if "fold" in table else name for name in RATINGS]].to_numpy(float)


def with_targets_from(table, rows):
    targets = table.columns.drop(["path", "speaker", "gender", "split"])
    return table.assign(**{name: table[name].to_numpy()[rows] for name in targets})


def test_it_learns(run, table):
    results = results_of(run)
    scores = results["heads"][results["primary"]]
    assert scores["ccc"] > 0.3 if "ccc" in scores else scores["uar"] > 1 / table["label"].nunique() + 0.15


def test_shuffled_targets_score_at_chance(settings, table, tmp_path):
    """Within each side and true emotion every label is equally common, so only a leak can beat chance."""
    random, rows = np.random.default_rng(0), np.arange(len(table))
    examples = [own[0] for own in table.groupby("label").indices.values()]
    for own in table.groupby(["split", "label"]).indices.values():
        rows[own] = random.permutation(np.resize(examples, len(own)))
    train_on(with_targets_from(table, rows), tmp_path / "run", *settings).succeeded()
    chance, tested = 1 / len(examples), (table["split"] == "test").sum()
    for head in results_of(tmp_path / "run")["heads"].values():
        if "ccc" in head:
            assert abs(head["ccc"]) < 2 / np.sqrt(tested)
        else:
            assert head["uar"] < chance + 3 * np.sqrt(chance * (1 - chance) / tested)


def test_the_test_fold_has_no_say_and_a_seed_repeats(settings, table, run, tmp_path):
    """Other test targets, fewer test clips and another row order: the remaining scores are the same."""
    changed = table[table["speaker"] != TESTED[1]]
    rows, tested = np.arange(len(changed)), (changed["split"] == "test").to_numpy()
    rows[tested] = rows[tested][::-1]
    changed = with_targets_from(changed, rows).assign(gender=changed["gender"].mask(tested, "female"))
    train_on(changed[::-1], tmp_path / "run", *settings).succeeded()
    after = predictions_of(tmp_path / "run").set_index(["head", "path"])
    before = predictions_of(run).set_index(["head", "path"]).loc[after.index]
    assert list(after.get("prediction", [])) == list(before.get("prediction", []))
    np.testing.assert_allclose(outputs(after), outputs(before), atol=1e-5)
    refitted, original = (
        ser.load(f / "model.safetensors").pipeline.state_dict() for f in (tmp_path / "run", run)
    )
    torch.testing.assert_close(refitted, original, rtol=0, atol=0)


def test_the_saved_model_is_the_scored_one(run, model):
    scored = predictions_of(run).query("head == @model.info['head']")
    predicted = ser_command("predict", run / "model.safetensors", *scored["path"]).succeeded().table()
    expected = outputs(scored)
    if model.labels:
        assert list(predicted["prediction"]) == list(scored["prediction"])
        expected = (torch.tensor(expected).log() / model.info["temperature"]).softmax(dim=1)
        np.testing.assert_allclose(probabilities(predicted).sum(axis=1), 1)
    np.testing.assert_allclose(outputs(predicted), expected, atol=2e-3)


def test_a_file_equals_its_array(model, voices):
    path = voices["path"][0]
    inputs = [path, soundfile.read(path)]
    np.testing.assert_array_equal(*outputs(model.predict(inputs)))
    as_file, as_array = model.embed(inputs).filter(regex=r"^v\d").to_numpy()
    assert len(as_file) and np.array_equal(as_file, as_array)


def numbers(value):
    return value.values if isinstance(value, Frames) else value


@torch.no_grad()
def test_batch_and_padding_change_nothing(model, waves):
    padded = pad_sequence([*waves, 3 * waves[0].repeat(2)], batch_first=True, padding_value=0.7)
    lengths = torch.tensor([*map(len, waves), 2 * len(waves[0])])
    pipeline = model.pipeline
    features = {name: f(padded, lengths) for name, f in zip(pipeline.names, pipeline.features, strict=True)}
    scores = pipeline.classify(features)
    for index, wave in enumerate(waves):
        own = {name: split(value)[index] for name, value in features.items()}
        for feature, together in zip(pipeline.features, own.values(), strict=True):
            alone = numbers(feature(wave[None]))
            torch.testing.assert_close(numbers(together), alone, rtol=2e-3, atol=2e-4 * alone.abs().max())
        torch.testing.assert_close(pipeline.classify(own)[0], scores[index], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("wave", [torch.zeros(3_000), torch.tensor([0.1, -0.2, 0.3]), torch.tensor([0.5])])
def test_silence_and_tiny_clips_stay_finite(model, wave):
    with torch.no_grad():
        assert model.pipeline(wave[None]).softmax(dim=1).isfinite().all()
    for feature in model.pipeline.features:
        waves = wave[None].clone().requires_grad_()
        value = numbers(feature(waves))
        assert value.isfinite().all()
        if value.requires_grad:
            assert torch.autograd.grad(value.sum(), waves)[0].isfinite().all()


@pytest.mark.gpu
def test_gpu_features_equal_the_cpus_and_a_gpu_run_learns(settings, table, waves, tmp_path):
    for feature in build_method(compose(settings)).features.values():
        with torch.no_grad():
            on_cpu = numbers(feature(waves[0][None]))
            on_gpu = numbers(feature.cuda()(waves[0][None].cuda())).cpu()
        torch.testing.assert_close(on_gpu, on_cpu, rtol=1e-2, atol=1e-3 * on_cpu.abs().max())
    train_on(table, tmp_path / "run", *settings, "trainer=gpu").succeeded()
    test_it_learns(tmp_path / "run", table)
    assert ser.load(tmp_path / "run" / "model.safetensors").predict(table["path"][:2])["error"].isna().all()
