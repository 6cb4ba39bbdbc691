"""The pretrained encoder, held to transformers' own outputs on tiny random models."""

import copy
import json
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from fractions import Fraction

import pytest
import safetensors.torch
import torch
from encoders import tiny_encoder_overrides, write_tiny_encoder
from huggingface_hub import constants
from scipy.linalg import hadamard
from support import QUICK, train_on, training_rows
from torch.nn.utils.rnn import pad_sequence
from transformers import Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

from ser import UserError
from ser.features.encoder import PretrainedEncoder, prepare
from ser.features.encoder_files import Checkpoint
from ser.features.encoder_loading import OLDER_NAMES
from ser.features.int8 import Int8Linear, has_int8
from ser.kernels.quantisation import quantise
from ser.parts import Inputs
from ser.parts.description import describe, rebuild
from ser.parts.digests import feature_digest
from ser.stages.layers import ChooseLayers, _error_by_clips, _error_by_inputs

CPU = torch.device("cpu")
COMMIT = "0123456789" * 4
STABLE = {"do_stable_layer_norm": True, "feat_extract_norm": "layer", "conv_bias": True}


def noise(seconds, seed=0):
    samples = round(seconds * 16_000)
    swell = 1.2 + torch.sin(torch.arange(samples) / 700)
    return 0.1 * swell * torch.randn(samples, generator=torch.Generator().manual_seed(seed))


def states(folder, wave):
    network = PretrainedEncoder(str(folder), precision="float32").network(CPU)
    return [each[0] for each in network(*network.embed([wave]))]


def outputs_of(layers, call):
    """What each of transformers' layers answers, before any final norm."""
    outputs = []
    for layer in layers:
        layer.register_forward_hook(
            lambda _, __, out: outputs.append(out[0] if isinstance(out, tuple) else out)
        )
    with torch.no_grad():
        call()
    return [output[0] for output in outputs]


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    write_tiny_encoder(folder := tmp_path_factory.mktemp("whisper"))
    return folder


@pytest.fixture(scope="module", params=["WhisperModel", "WavLMModel"])
def either(request, tmp_path_factory):
    write_tiny_encoder(folder := tmp_path_factory.mktemp("encoder"), request.param)
    return str(folder)


@pytest.fixture
def copied(whisper, tmp_path):
    return shutil.copytree(whisper, tmp_path / "encoder")


@pytest.fixture(autouse=True)
def hub_cache(tmp_path, monkeypatch):
    """An empty hub cache on a computer with no network."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    return tmp_path / "hub"


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [("WhisperModel", {}), ("WhisperForConditionalGeneration", {"num_mel_bins": 128, "shard": "40KB"})],
)
def test_whisper_equals_transformers(tmp_path, architecture, settings):
    """transformers takes only a model's full length, so this model's is that of the clip."""
    model = write_tiny_encoder(tmp_path, architecture, max_source_positions=50, **settings)
    wave = torch.cat([noise(0.9), torch.zeros(1_600)])
    extractor = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins, chunk_length=1)
    spectrogram = extractor(wave.numpy(), sampling_rate=16_000, return_tensors="pt").input_features
    encoder = model.get_encoder()
    expected = outputs_of(encoder.layers, lambda: encoder(spectrogram))
    torch.testing.assert_close(states(tmp_path, wave), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("architecture", "settings", "normalise"),
    [
        ("Wav2Vec2ForCTC", {}, True),
        ("Wav2Vec2Model", STABLE, True),
        ("Wav2Vec2Model", STABLE, False),
        ("HubertModel", {"feat_proj_layer_norm": False, "num_conv_pos_embeddings": 15}, False),
        ("WavLMModel", {"num_buckets": 16, "max_bucket_distance": 30}, True),
        ("WavLMModel", STABLE, True),
    ],
)
def test_the_wav2vec2_family_equals_transformers(tmp_path, architecture, settings, normalise):
    model = write_tiny_encoder(tmp_path, architecture, **settings).base_model
    extractor = Wav2Vec2FeatureExtractor(do_normalize=normalise)
    extractor.save_pretrained(tmp_path)
    wave = noise(2.1)
    inputs = extractor(wave.numpy(), sampling_rate=16_000, return_tensors="pt").input_values
    expected = outputs_of(model.encoder.layers, lambda: model(inputs))
    torch.testing.assert_close(states(tmp_path, wave), expected, rtol=1e-3, atol=1e-3)


def test_chosen_layers_are_those_of_the_whole_and_no_more_are_loaded(either):
    wave, some = noise(1)[None], PretrainedEncoder(either, layers=[2])
    assert torch.equal(some(wave), PretrainedEncoder(either)(wave)[:, 1:2])
    assert len(some.network(CPU).layers) == 2


def test_a_second_name_for_the_depth_loads_no_more_layers(copied):
    edit_config(copied, num_hidden_layers=3)  # as Whisper's own checkpoints have
    assert len(PretrainedEncoder(str(copied), layers=[2]).network(CPU).layers) == 2


def test_batch_padding_gain_and_silent_ends_change_nothing(either):
    feature, waves = PretrainedEncoder(either, precision="float32"), [noise(0.7), noise(1.3, seed=1)]
    together = feature(pad_sequence(waves, batch_first=True, padding_value=0.7), list(map(len, waves)))
    assert torch.equal(together, torch.cat([feature(wave[None]) for wave in waves]))
    short, long = (torch.nn.functional.pad(waves[0] - waves[0].mean(), (n, n)) for n in (3_200, 16_000))
    torch.testing.assert_close(feature(0.01 * long[None]), feature(short[None]), rtol=1e-3, atol=1e-3)
    assert len(prepare(long, trim=None)) == len(long)


def test_all_of_a_long_clip_is_heard(whisper):
    feature, half = PretrainedEncoder(str(whisper), precision="float32"), noise(16)
    repeated = feature(half.repeat(2)[None])
    torch.testing.assert_close(repeated, feature(half[None]), rtol=1e-3, atol=1e-3)
    ending = torch.cat([half, half[:-16_000], 0.2 * torch.sin(torch.arange(16_000.0))])
    assert not torch.allclose(feature(ending[None]), repeated, atol=1e-2)


@pytest.mark.parametrize("wave", [torch.zeros(3_000), torch.tensor([0.5]), noise(0.02)])
def test_silence_and_tiny_clips_stay_finite(either, wave):
    assert PretrainedEncoder(either)(wave[None]).isfinite().all()


def test_padding_in_a_batch_changes_no_clips_states(either):
    network = PretrainedEncoder(either, precision="float32").network(CPU)
    waves = [noise(1.3), 9 * noise(0.405, seed=1), noise(0.01)]
    embedded, frames = network.embed(waves)
    *_, together = network(embedded, frames)
    for wave, own, count in zip(waves, together, frames, strict=True):
        torch.testing.assert_close(own[:count], states(either, wave)[-1], rtol=1e-3, atol=1e-3)


def test_bfloat16_agrees_and_a_narrow_encoder_stays_exact(either):
    def features(precision):
        return PretrainedEncoder(either, precision=precision)(noise(0.5)[None])

    exact, reduced = features("float32"), features("bfloat16")
    assert 0 < (reduced - exact).norm() < 0.02 * exact.norm()
    assert torch.equal(features("auto"), exact)


needs_int8 = pytest.mark.skipif(not has_int8(CPU), reason="not an x86 processor with AVX2")


@needs_int8
@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [
        ("WhisperModel", {"d_model": 256, "encoder_ffn_dim": 320}),
        ("Wav2Vec2Model", {"hidden_size": 256}),
        ("WavLMModel", {"hidden_size": 256}),
    ],
)
def test_a_wide_encoder_runs_in_int8_and_agrees(tmp_path, architecture, sizes):
    write_tiny_encoder(tmp_path, architecture, spread=0.02, **sizes)
    exact, auto = (PretrainedEncoder(str(tmp_path), precision=each) for each in ("float32", "auto"))
    assert auto.resolved(CPU) == {"precision": "int8"}
    expected = exact(noise(0.5)[None])
    assert 0 < (auto(noise(0.5)[None]) - expected).norm() < 0.02 * expected.norm()


def test_the_quantising_kernel_equals_its_definition():
    rows = torch.cat([noise(0.16).view(8, 320), torch.zeros(1, 320)])
    rotated = (rows.view(-1, 64) @ torch.tensor(hadamard(64)).float()).view(rows.shape)
    codes, steps = map(torch.from_numpy, quantise(rows.numpy(), 127))
    torch.testing.assert_close(steps, rotated.abs().amax(dim=1) / 127)
    assert ((codes.float() - 128) - rotated / steps[:, None]).abs().max() < 0.501


@needs_int8
def test_int8_neither_saturates_nor_lets_an_outlier_drown_the_rest():
    weight, inputs = noise(1.024).view(64, 256), noise(0.16, seed=1).view(10, 256)
    weight[:, 5], inputs[:, 5] = 0, 5
    weight[0], inputs[0] = (3 * (torch.arange(256) % 64 == 0),) * 2  # all of their codes are the highest
    expected, actual = inputs @ weight.T + 1, Int8Linear(weight, torch.ones(64))(inputs)
    assert actual[0, 0] == pytest.approx(37, rel=1e-3)
    assert (actual - expected)[1:, 1:].norm() < 0.05 * (expected - 1)[1:, 1:].norm()


@pytest.mark.parametrize("zipped", [True, False])
def test_weights_that_are_published_only_as_a_pickle_load(either, tmp_path, zipped):
    folder = shutil.copytree(either, tmp_path / "pickled")
    state = safetensors.torch.load_file(folder / "model.safetensors")
    for new, old in OLDER_NAMES.items():
        state = {name.replace(new, old): tensor for name, tensor in state.items()}
    torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    (folder / "model.safetensors").unlink()
    is_read = zipped or torch.__version__ < "2.16"
    with nullcontext() if is_read else pytest.raises(UserError, match=r"before 1\.6.*model\.safetensors"):
        assert torch.equal(*(PretrainedEncoder(str(each))(noise(0.3)[None]) for each in (either, folder)))


def pickle_an_object(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Fraction(1, 2)}, folder / "pytorch_model.bin")


def test_weights_load_once_and_stay_out_of_the_feature(copied, monkeypatch):
    loads, tensors = [], Checkpoint.tensors
    monkeypatch.setattr(Checkpoint, "tensors", lambda self: loads.append(1) or tensors(self))
    feature = PretrainedEncoder(str(copied))
    assert not loads
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: copy.deepcopy(feature)(noise(0.2)[None]), range(4)))
    assert len(loads) == 1
    assert not feature.state_dict()


def test_a_folder_is_pinned_by_its_content(copied):
    feature = PretrainedEncoder(str(copied))
    recipe, key = describe(feature), feature_digest(feature, CPU)
    write_tiny_encoder(copied, seed=1)
    assert feature_digest(PretrainedEncoder(str(copied)), CPU) != key
    with pytest.raises(UserError, match="has changed"):
        rebuild(recipe)(noise(0.2)[None])
    shutil.rmtree(copied)
    with pytest.raises(UserError, match="is missing"):
        rebuild(recipe)(noise(0.2)[None])


def test_a_folder_may_begin_with_a_tilde(whisper, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = shutil.copytree(whisper, tmp_path / "~encoder")
    assert {Checkpoint.pin(name).name for name in ("~encoder", "~/~encoder")} == {str(folder.resolve())}


def test_a_fetched_name_is_pinned_and_works_offline(whisper, hub_cache):
    repository = hub_cache / "models--lab--tiny"
    shutil.copytree(whisper, repository / "snapshots" / COMMIT)
    for name, text in {"refs/main": COMMIT, f".no_exist/{COMMIT}/preprocessor_config.json": ""}.items():
        (repository / name).parent.mkdir(parents=True)
        (repository / name).write_text(text)
    feature, wave = PretrainedEncoder("lab/tiny"), noise(0.3)[None]
    assert feature.settings["revision"] == COMMIT
    feature.fetch()
    assert torch.equal(feature(wave), PretrainedEncoder(str(whisper))(wave))


def test_a_pinned_name_needs_nothing_until_it_is_used(whisper):
    feature = PretrainedEncoder("lab/absent", pinned={"lab/absent": COMMIT})
    assert describe(feature) == describe(PretrainedEncoder("lab/absent", COMMIT))
    with pytest.raises(UserError, match="ser fetch lab/absent"):
        feature(noise(0.2)[None])
    assert PretrainedEncoder(str(whisper), pinned={"lab/absent": COMMIT}).checkpoint.is_folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (pickle_an_object, "more than tensors"),
        (lambda f: (f / "model.safetensors").unlink(), "has neither"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut"), "damaged"),
        (lambda f: safetensors.torch.save_file({"a": torch.ones(1)}, f / "model.safetensors"), "incomplete"),
        (lambda f: (f / "config.json").unlink(), "has no config.json"),
        (lambda f: (f / "config.json").write_text("{"), "JSON"),
        (lambda f: edit_config(f, model_type="bert"), "hubert, wav2vec2, wavlm, whisper"),
        (lambda f: edit_config(f, encoder_ffn_dim=40), "another shape"),
        (shutil.rmtree, "neither a folder nor a model"),
    ],
)
def test_a_bad_folder_is_explained(copied, spoil, message):
    spoil(copied)
    with pytest.raises(UserError, match=message):
        PretrainedEncoder(str(copied))(noise(0.2)[None])


@pytest.mark.parametrize(("layers", "message"), [([4], "has 3 layers"), ([2, 1], "rise"), ([], "rise")])
def test_bad_layers_are_explained(whisper, layers, message):
    with pytest.raises(UserError, match=message):
        PretrainedEncoder(str(whisper), layers=layers)(noise(0.2)[None])


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-3), ("auto", 2e-2)])
def test_the_gpu_equals_the_cpu(either, precision, tolerance):
    exact = PretrainedEncoder(either, precision="float32")(noise(1)[None])
    on_gpu = PretrainedEncoder(either, precision=precision)(noise(1)[None].cuda()).cpu()
    assert (on_gpu - exact).norm() < tolerance * exact.norm()


def layered(speakers):
    """Layers 2 and 4 tell the label. Layer 3 tells it too, but by a code that each speaker has alone."""
    generator = torch.Generator().manual_seed(0)
    labels, units = torch.arange(20 * speakers) % 2, torch.arange(20 * speakers) // 20
    inputs = torch.randn(len(labels), 4, 30, generator=generator)
    inputs[:, 1::2] += labels[:, None, None]
    inputs[:, 2] += 9 * torch.randn(speakers, 2, 30, generator=generator)[units, labels]
    return inputs, training_rows(labels, ("a", "b"), units=tuple(units.tolist()))


def test_layers_are_chosen_for_unseen_speakers():
    inputs, rows = layered(speakers=6)
    stage = ChooseLayers(count=2)
    stage.fit(inputs, rows)
    assert rows.context.chosen["layers"] == [2, 4]
    assert torch.equal(stage(inputs), inputs[:, 1::2].flatten(1))


def test_every_layer_stays_when_nothing_can_be_held_out():
    inputs, rows = layered(speakers=1)
    stage = ChooseLayers(count=2)
    stage.fit(inputs, rows)
    assert torch.equal(stage(inputs), inputs.flatten(1))


def test_a_model_names_its_encoder_and_predicts_without_training_libraries(whisper, voices, tmp_path):
    overrides = [*QUICK, "method=whisper", "method.keep=2", *tiny_encoder_overrides(whisper)]
    train_on(voices[::2], tmp_path / "run", *overrides).succeeded()
    model = tmp_path / "run" / "model.safetensors"
    with safetensors.safe_open(model, "pt") as file:
        assert PretrainedEncoder(str(whisper)).settings["revision"] in file.metadata()["ser"]
        assert not [name for name in file.keys() if ".features." in name]  # noqa: SIM118
    script = (
        "import sys, ser\n"
        "assert ser.load(sys.argv[1]).predict(sys.argv[2])['error'].isna().all()\n"
        "print(*sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script, model, voices["path"][0]], text=True)
    assert not set(imported.split()) & {"pytorch_lightning", "hydra", "wandb"}


def test_the_error_of_a_layer_is_the_same_by_clips_and_by_inputs():
    inputs, rows = layered(speakers=6)
    arguments = Inputs.of(inputs[:, 1]), rows, rows.inner_folds(4)[1:], 0.1
    assert _error_by_inputs(*arguments).item() == pytest.approx(_error_by_clips(*arguments).item(), rel=1e-4)
