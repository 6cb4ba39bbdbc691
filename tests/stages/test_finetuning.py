"""Fine-tuning, on tiny random encoders."""

import sys
from itertools import count

import numpy as np
import pytest
import safetensors.torch
import torch
from encoders import tiny_encoder_overrides, write_tiny_encoder
from support import QUICK, predictions_of, results_of, stored, train_on, training_rows

from ser.augmentation import Noise, Pauses
from ser.data import FeatureStore, Subset
from ser.data.demo import Demo
from ser.features.encoder import PretrainedEncoder
from ser.features.speech import detected_speech
from ser.features.waveform import Waveform, as_waves
from ser.heads import Discriminant
from ser.parts import Head
from ser.parts.description import describe, import_path, rebuild
from ser.stages import FineTuned
from ser.training.loaders import Examples, Redrawn

LABELS = torch.arange(8) % 2
WAVES = [torch.sin(torch.arange(4000 + 500 * n) * (0.1 + 0.4 * (n % 2) + 0.01 * n)) for n in range(8)]


class Blank(Head):
    """As a probe, it leaves everything to be learned."""

    def fit(self, inputs, rows):
        pass

    def forward(self, inputs):
        return 0 * inputs[:, :2]


def copy_of(stage):
    return rebuild(describe(stage), allow=[import_path(Blank)])


def fit(folder, lora=None, **context):
    stage = FineTuned(PretrainedEncoder(str(folder)), Blank(), lora, 4, 4, 3e-4, 1e-2, crop_seconds=0.3)
    stage.fit(stored(WAVES), rows := training_rows(LABELS, ("a", "b"), workers=0, **context))
    return stage.eval(), rows.context.curves


@pytest.mark.parametrize("lora", [None, 2])
@pytest.mark.parametrize("architecture", ["WhisperModel", "Wav2Vec2Model", "WavLMModel"])
def test_it_learns_and_stores_what_changed_and_nothing_else(architecture, lora, tmp_path):
    write_tiny_encoder(tmp_path, architecture)
    stage, curves = fit(tmp_path, lora)
    assert curves["finetune"][-1] < 0.8 * curves["finetune"][0]
    frozen = stage.encoder.network(torch.device("cpu"), "float32").state_dict()
    now = {name.replace(".base_layer", ""): each for name, each in stage.network.state_dict().items()}
    changed = {
        name for name, each in now.items() if name not in frozen or not torch.equal(each, frozen[name])
    }
    kept = {name.removeprefix("network.") for name in stage.state_dict() if name.startswith("network.")}
    assert kept == changed and len(kept) < len(now) and all(("lora" in name) == bool(lora) for name in kept)
    assert all(each.any() for each in stage.state_dict().values())
    loaded = copy_of(stage)
    loaded.load_state_dict(stage.state_dict())
    with torch.no_grad():
        assert torch.equal(loaded.eval()(stored(WAVES)), stage(stored(WAVES)))


def test_the_output_layer_starts_as_the_probe_on_the_frozen_encoder(tmp_path):
    write_tiny_encoder(tmp_path)
    stage = FineTuned(PretrainedEncoder(str(tmp_path)), Discriminant(), None, 1, 4, 1e-12, 1e-12)
    stage.fit(stored(WAVES), rows := training_rows(LABELS, ("a", "b"), workers=0))
    frozen = stage.scale(torch.cat([stage.encoder(wave[None]) for wave in WAVES]).flatten(1))
    (probe := Discriminant()).fit(frozen, rows)
    torch.testing.assert_close(stage.logits(stage(stored(WAVES))), probe(frozen) / 2, atol=1e-2, rtol=1e-2)


def test_a_model_that_lacks_a_changed_weight_does_not_load(tmp_path):
    write_tiny_encoder(tmp_path)
    state = (stage := fit(tmp_path)[0]).state_dict()
    del state["network.model.layers.0.fc1.bias"]
    with pytest.raises(RuntimeError, match="fc1"):
        copy_of(stage).load_state_dict(state)


@pytest.mark.parametrize("lora", [None, 2])
def test_a_stopped_training_goes_on_exactly(lora, tmp_path):
    write_tiny_encoder(folder := tmp_path / "encoder")
    steps = count()

    def on_step():
        if next(steps) == 5:
            raise InterruptedError

    saving = {"checkpoints": tmp_path / "saved", "checkpoint_seconds": 0, "on_step": on_step}
    with pytest.raises(InterruptedError):
        fit(folder, lora, **saving)
    (resumed, curves), (whole, expected) = fit(folder, lora, **saving), fit(folder, lora)
    assert next(steps) == 6 + 4 and curves == expected
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_each_epoch_takes_one_version_of_each_clip_and_draws_it_anew():
    table = Subset().read(Demo(1, 2)).table
    store = FeatureStore(
        table, {"waves": Waveform(detect=True)}, augment={"noise": Noise()}, conditions={"late": Pauses()}
    )
    inputs, rows = store.training(everyone := np.arange(len(table)))
    examples = Examples(inputs["waves"], torch.arange(16), torch.ones(16))
    order, heard = Redrawn(8, 8, families=rows.families), {}
    for epoch in range(8):
        waves, numbers, _ = examples[order.batches(epoch)[0]]
        assert sorted(numbers % 8) == list(range(8))
        for number, wave in zip(numbers.tolist(), as_waves(waves), strict=True):
            heard.setdefault(number, []).append(wave.sum().item())
    assert (
        all(len(set(sums)) == (1 if number < 8 else len(sums)) for number, sums in heard.items())
        and len(heard) > 12
    )
    # Cached cuts are the detector's, and a distorted test clip is cut as it would be in prediction.
    raw = FeatureStore(table, {"waves": Waveform()}, conditions={"late": Pauses()})
    for condition in (None, "late"):
        cut, whole = (each.testing(everyone, condition)["waves"].first.values[:, 0] for each in (store, raw))
        assert torch.equal(cut, detected_speech(whole))


def test_two_ranks_tune_through_lora_and_stop_together(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    table = voices.assign(split=voices["speaker"].map({"voice2": "dev", "voice3": "test"}).fillna("train"))
    method = [
        "method=finetune",
        "method.lora=2",
        *tiny_encoder_overrides(tmp_path / "e"),
    ]
    train_on(table, tmp_path / "run", *QUICK, "trainer=ddp", "trainer.accelerator=cpu", *method).succeeded()
    results = results_of(tmp_path / "run")
    assert len(predictions_of(tmp_path / "run")) == 16 and results["heads"]["softmax"]["uar"] > 0.4
    assert "finetune_epoch" in results["chosen"]["test"]
    names = safetensors.torch.load_file(tmp_path / "run" / "model.safetensors")
    assert all("lora_" in name for name in names if ".network." in name)
