"""An exported file gives its model's answers, at any length, with onnxruntime alone."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile
import torch
from encoders import write_tiny_encoder
from support import QUICK, ROOT, outputs_of, ser_command, train_on

import ser
from ser.data.demo import MANNERS, voice
from ser.features.encoder import PretrainedEncoder
from ser.features.int8 import has_int8
from ser.inference.export import file as exporting
from ser.inference.export.features import SAMPLES, Features
from ser.inference.export.graph import Graph
from ser.parts import Head

STORED = Path(__file__).resolve().parents[1] / "stored"
RATE = 16_000


def waves():
    """Unlike the trials of `ser export`: a scrap, a long pause within speech, and noise alone."""
    random = np.random.default_rng(5)
    first, second = (voice(MANNERS[name], 105, 1.3, random) for name in ("neutral", "sadness"))
    paused = np.concatenate([np.zeros(9_000), first, np.zeros(30_000), second])
    own = [second[4_000:4_700], first, paused, np.zeros(7_000)]
    return [(each + random.normal(0, 1e-3, len(each))).astype(np.float32) for each in own]


def exported_outputs(path):
    session = onnxruntime.InferenceSession(path)
    return session, np.concatenate([session.run(None, {"wave": wave[None]})[0] for wave in waves()])


@pytest.mark.parametrize("name", ["ratings_best_fused", "finetune_lora"])
def test_the_file_equals_the_model(name, tmp_path, monkeypatch):
    """The first has `auditory`'s features and an encoder's, both cut to the speech."""
    monkeypatch.chdir(STORED)
    model = ser.load(source := f"v3/{name}.safetensors")
    ser_command("export", source, path := tmp_path / "model.onnx").succeeded()
    session, outputs = exported_outputs(path)
    np.testing.assert_allclose(outputs, outputs_of(model, [(wave, RATE) for wave in waves()]), atol=2e-3)
    assert json.loads(session.get_modelmeta().custom_metadata_map["labels"]) == (
        model.ratings or model.labels
    )
    assert [each.name for each in session.get_outputs()] == ["ratings" if model.ratings else "probabilities"]
    assert str(ROOT).encode() not in path.read_bytes()


@pytest.fixture(scope="module")
def small(voices, tmp_path_factory):
    """A run whose encoder is wide enough for int8, and its file for two of its labels."""
    folder = tmp_path_factory.mktemp("small")
    write_tiny_encoder(folder / "encoder", d_model=256, encoder_ffn_dim=256, encoder_layers=1, spread=0.02)
    settings = ["method=whisper", f"method.encoder={folder / 'encoder'}", "method.detect=false", "augment=[]"]
    train_on(voices, folder / "run", *QUICK, *settings, "protocol=holdout", "heads=[svm]").succeeded()
    ser_command("export", folder / "run", folder / "model.onnx", "--labels", "sad,neutral").succeeded()
    return folder


def test_int8_stays_int8_and_the_labels_can_be_limited(small):
    model, (session, outputs) = ser.load(small / "run"), exported_outputs(small / "model.onnx")
    expected = outputs_of(model.among(["neutral", "sadness"]), [(wave, RATE) for wave in waves()])
    np.testing.assert_allclose(outputs, expected, atol=0.01 if has_int8(torch.device("cpu")) else 0.05)
    assert session.get_modelmeta().custom_metadata_map["labels"] == '["neutral", "sadness"]'
    assert (small / "model.onnx").read_bytes().count(b"MatMulInteger") >= 6


def test_the_manuals_example_needs_neither_ser_nor_torch(small):
    example = re.search(r"```python\n(import json\n.*?)```", (ROOT / "docs" / "export.md").read_text(), re.S)[
        1
    ]
    soundfile.write(small / "clip.wav", np.stack([waves()[1]] * 2, axis=1), RATE)
    without = "import sys; sys.modules.update(torch=None, ser=None, onnx=None)\n"
    printed = subprocess.check_output([sys.executable, "-c", without + example], cwd=small, text=True)
    said = ser.load(small / "run").predict(small / "clip.wav", labels="neutral,sadness")["prediction"][0]
    assert printed.split()[0] == said and len(example.splitlines()) <= 10


@pytest.mark.parametrize("architecture", ["Wav2Vec2Model", "WavLMModel"])
def test_the_other_encoders_export(architecture, tmp_path):
    import onnx_ir

    write_tiny_encoder(tmp_path, architecture)
    feature = PretrainedEncoder(str(tmp_path), layers=[1, 2], trim=None)
    graph = Graph("wave", torch.from_numpy(waves()[1])[None], SAMPLES)
    onnx_ir.save(graph.model("features", Features(graph).of(feature, graph.source)), tmp_path / "a.onnx")
    expected = torch.cat([feature(torch.from_numpy(wave)[None]) for wave in waves()])
    np.testing.assert_allclose(exported_outputs(tmp_path / "a.onnx")[1], expected, atol=1e-3)


class Branching(Head):
    def forward(self, inputs):
        return inputs[:, :4] if inputs.sum() > 0 else -inputs[:, :4]


def test_what_cannot_be_exported_is_refused_by_name(trained, small, tmp_path):
    ser_command("export", trained, tmp_path / "a.onnx").refused("'stm'", "auditory")
    model = ser.load(small / "run")
    model.pipeline.head = Branching()
    with pytest.raises(ser.UserError, match="'Branching' cannot be exported"):
        model.export(tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_a_file_that_differs_is_not_kept_and_no_other_is_replaced(small, tmp_path, monkeypatch):
    import onnx_ir

    (path := tmp_path / "model.onnx").write_bytes(earlier := (small / "model.onnx").read_bytes())
    monkeypatch.setattr(exporting, "converted", lambda _: onnx_ir.load(small / "model.onnx"))
    ser_command("export", small / "run", path, "--labels", "sad,neutral").succeeded()
    ser_command("export", small / "run", path, "--labels", "anger,neutral").refused("differ")
    assert path.read_bytes() == earlier and len(list(tmp_path.iterdir())) == 1
    path.write_bytes(b"another's")
    ser_command("export", small / "run", path).refused("did not write it")
    ser_command("export", small / "run", tmp_path / "a.bin").refused(".onnx")
