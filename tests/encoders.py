"""Tiny random encoders in transformers' format, and a model to start from, so that no test downloads."""

from itertools import product

import numpy as np
import pandas as pd
import soundfile
import torch
from support import SIMPLE, train_on

from ser.data.demo import MANNERS, voice
from ser.inference import modelfile
from ser.inference.ready import READY

WHISPER = {
    "d_model": 32,
    "encoder_layers": 3,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 48,
    "decoder_layers": 1,
    "decoder_attention_heads": 2,
    "decoder_ffn_dim": 8,
    "vocab_size": 8,
    "max_target_positions": 4,
    **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0),
    **dict.fromkeys(["suppress_tokens", "begin_suppress_tokens"]),
}
WAV2VEC2 = {
    "hidden_size": 32,
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_dim": [8] * 7,
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 4,
}


def write_tiny_encoder(folder, architecture="WhisperModel", seed=0, shard="1GB", spread=0.1, **config):
    """Saves a model of one of transformers' classes, and returns it."""
    import transformers

    transformers.logging.disable_progress_bar()
    cls = getattr(transformers, architecture)
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = cls(cls.config_class(**(WHISPER if "Whisper" in architecture else WAV2VEC2) | config))
        # Fresh biases are zero and fresh norms are one, which would hide their omission.
        for parameter in model.parameters():
            parameter.add_(spread * torch.randn_like(parameter))
    model.save_pretrained(folder, max_shard_size=shard)
    return model.eval()


def tiny_encoder_overrides(folder) -> list[str]:
    """The settings with which any method that has an `encoder` uses a tiny one, written to `folder`."""
    if not (folder / "config.json").exists():
        write_tiny_encoder(folder)
    return [f"method.encoder={folder}", "method.revision=null", "method.layers=null"]


def tiny_start_overrides(folder) -> list[str]:
    """The setting with which `adapt` starts from a small model of other voices, written to `folder`."""
    if not (folder / "run").exists():
        rows, random = [], np.random.default_rng(99)
        folder.mkdir(exist_ok=True)
        for take, (label, manner) in product(range(6), MANNERS.items()):
            path = folder / f"{label}_{take}.wav"
            soundfile.write(path, voice(manner, 100 + 20 * take, 1.0, random), 16_000)
            rows.append({"path": path, "label": label, "speaker": f"other{take}"})
        train_on(pd.DataFrame(rows), folder / "run", *SIMPLE, "heads=[discriminant]").succeeded()
    return [f"method.start={folder / 'run'}"]


def stand_in_for_ready(folder, monkeypatch):
    """From here on `ready` is that small model, and claims to have learned from SAVEE."""
    tiny_start_overrides(folder)
    pipeline, info, clips = modelfile.read(folder / "run" / "model.safetensors")
    info |= {"ready": True, "corpora": ["savee"], "terms": "Synthetic voices."}
    (path := folder / "ready.safetensors").write_bytes(modelfile.to_bytes(pipeline, info, clips))
    monkeypatch.setitem(READY, "ready", path)
