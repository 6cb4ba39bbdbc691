"""What must always hold, for every file in conf/method. A new method inherits these tests."""

import numpy as np
import pytest
import soundfile
import torch
from encoders import tiny_encoder_overrides
from support import QUICK, predictions_of, probabilities, results_of, ser_command, train_on
from torch.nn.utils.rnn import pad_sequence

import ser
from ser.cli.config import Catalogue, compose
from ser.cli.methods import build_method
from ser.frames import Frames, split

METHODS = sorted(Catalogue().files("method"))
TESTED = ["voice2", "voice3"]


@pytest.fixture(scope="module", params=METHODS)
def method(request):
    return request.param


@pytest.fixture(scope="module")
def settings(method, tmp_path_factory):
    known = compose([f"method={method}"])["method"]
    overrides = [*QUICK, f"method={method}", *["method.epochs=8"] * ("epochs" in known)]
    if "filter_learning_rate" in known:  # training through all 97 filters would take minutes
        overrides += ["method.channels=9", "method.low=400"]
    return overrides + (tiny_encoder_overrides(tmp_path_factory.mktemp("tiny")) if "encoder" in known else [])


@pytest.fixture(scope="module")
def table(method, voices):
    """Two speakers to train on and two to test on. The gender method gets two emotions."""
    table = voices.assign(split=np.where(voices["speaker"].isin(TESTED), "test", "train"))
    return table[table["label"].isin(["happiness", "sadness"])] if method == "pitch" else table


@pytest.fixture(scope="module")
def run(method, settings, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp(method) / "run"
    train_on(table, folder, *settings).succeeded()
    return folder


@pytest.fixture(scope="module")
def model(run):
    return ser.load(run / "model.safetensors")


@pytest.fixture(scope="module")
def waves(voices):
    return [torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in voices["path"][::21]]


def test_it_learns(run, table):
    results = results_of(run)
    assert results["heads"][results["primary"]]["uar"] > 1 / table["label"].nunique() + 0.15


def test_shuffled_labels_score_at_chance(settings, table, tmp_path):
    """Within each side and true emotion every label is equally common, so only a leak can beat chance."""
    random, names = np.random.default_rng(0), table["label"].unique()
    labels = table.groupby(["split", "label"])["label"].transform(
        lambda group: random.permutation(np.resize(names, len(group)))
    )
    train_on(table.assign(label=labels), tmp_path / "run", *settings).succeeded()
    chance = 1 / len(names)
    spread = np.sqrt(chance * (1 - chance) / (table["split"] == "test").sum())
    for head in results_of(tmp_path / "run")["heads"].values():
        assert head["uar"] < chance + 3 * spread


def test_the_test_fold_has_no_say_and_a_seed_repeats(settings, table, run, tmp_path):
    """Other test labels, fewer test clips and another row order: the remaining scores are the same."""
    changed = table[table["speaker"] != TESTED[1]].copy()
    tested = changed["split"] == "test"
    changed.loc[tested, "label"] = list(changed["label"][tested])[::-1]
    changed.loc[tested, "gender"] = "female"
    train_on(changed[::-1], tmp_path / "run", *settings).succeeded()
    after = predictions_of(tmp_path / "run").set_index(["head", "path"])
    before = predictions_of(run).set_index(["head", "path"]).loc[after.index]
    assert list(after["prediction"]) == list(before["prediction"])
    np.testing.assert_allclose(probabilities(after), probabilities(before), atol=1e-5)
    refitted, original = (
        ser.load(f / "model.safetensors").pipeline.state_dict() for f in (tmp_path / "run", run)
    )
    torch.testing.assert_close(refitted, original, rtol=0, atol=0)


def test_the_saved_model_is_the_scored_one(run, model):
    scored = predictions_of(run).query("head == @model.info['head']")
    predicted = ser_command("predict", run / "model.safetensors", *scored["path"]).succeeded().table()
    assert list(predicted["prediction"]) == list(scored["prediction"])
    calibrated = (torch.tensor(probabilities(scored)).log() / model.info["temperature"]).softmax(dim=1)
    np.testing.assert_allclose(probabilities(predicted), calibrated, atol=2e-3)
    np.testing.assert_allclose(probabilities(predicted).sum(axis=1), 1)


def test_a_file_equals_its_array(model, voices):
    path = voices["path"][0]
    as_file, as_array = probabilities(model.predict([path, soundfile.read(path)]))
    np.testing.assert_array_equal(as_file, as_array)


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
