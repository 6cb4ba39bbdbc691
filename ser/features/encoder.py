"""A frozen, pretrained speech encoder, pooled over time in each layer."""

import math
import threading
from functools import lru_cache
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from ser.errors import UserError, unknown
from ser.features.batches import SILENCE, Lengths, checked_lengths
from ser.features.encoder_files import Checkpoint
from ser.features.encoder_networks import NETWORKS, Config, Network, Weights
from ser.features.speech import detected_speech
from ser.parts import Feature
from ser.support.settings import Count, Positive

BLOCK = 320  # samples whose level is judged together: 20 ms
MARGIN = 5  # blocks of silence kept on each side
LEVEL = 0.05  # root mean square: 26 dB under full scale, as is usual for speech

_loading = threading.Lock()


class PretrainedEncoder(Feature, kind="pretrained_encoder"):
    """(clips, samples) -> (clips, layers, 2 * width): each layer's mean over time, then its deviation.

    `encoder` is a hub name or a folder. Without a `revision` it takes the one that `pinned` has for that
    name, or else the newest. `layers` count from 1, and None is all. With `detect` it hears the detected
    speech alone, and ends more than `trim` dB under the loudest part are cut off. It runs on the device of
    its input, but is untested on a GPU.
    """

    gives = "map"

    def __init__(
        self,
        encoder: str,
        revision: str | None = None,
        layers: list[Count] | None = None,
        trim: Positive | None = 35.0,
        precision: Literal["auto", "float32", "bfloat16"] = "auto",
        pinned: dict[str, str] | None = None,
        detect: bool = False,
    ) -> None:
        super().__init__()
        if layers is not None and (not layers or list(layers) != sorted(set(layers))):
            raise UserError(f"layers must rise, as in [4,6,8], or be null for all; not {layers}.")
        self.checkpoint = Checkpoint.pin(encoder, revision or (pinned or {}).get(encoder))
        self.settings |= {
            "encoder": self.checkpoint.name,
            "revision": self.checkpoint.revision,
            "pinned": None,
        }
        self.layers, self.trim, self.precision, self.detect = layers, trim, precision, detect

    def fetch(self) -> None:
        """Download what `forward` needs, so that it then works offline."""
        _architecture(self.checkpoint)
        self.checkpoint.tensors()

    def resolved(self, device: torch.device) -> dict[str, Any]:
        fastest = "bfloat16" if has_bfloat16(device) else "float32"
        return {"precision": fastest if self.precision == "auto" else self.precision}

    def network(self, device: torch.device) -> Network:
        """Shared, and not a submodule: the weights are neither copied for each fold nor saved."""
        dtype = getattr(torch, self.resolved(device)["precision"])
        depth = self.layers[-1] if self.layers else None
        with _loading:
            return _load(self.checkpoint, depth, dtype, device)

    @torch.no_grad()
    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        counts = checked_lengths(waves, lengths)
        network = self.network(waves.device)
        # One at a time, on a GPU too, so that not even rounding depends on the batch.
        with torch.autocast(waves.device.type, enabled=False):
            clips = [wave[:count].float() for wave, count in zip(waves, counts, strict=True)]
            spoken = map(detected_speech, clips) if self.detect else clips
            return torch.stack([self._encode(network, prepare(clip, self.trim)) for clip in spoken])

    def _encode(self, network: Network, wave: Tensor) -> Tensor:
        """(samples,) -> (layers, 2 * width). A clip too long for the network is heard in equal parts."""
        parts = wave.tensor_split(math.ceil(len(wave) / network.longest))
        means, variances = torch.stack([self._moments(network, part) for part in parts]).unbind(dim=2)
        variance = variances.mean(dim=0) + means.var(dim=0, correction=0)
        return torch.cat([means.mean(dim=0), variance.sqrt()], dim=1)

    def _moments(self, network: Network, wave: Tensor) -> Tensor:
        """(samples,) -> (layers, 2, width): mean and variance."""
        moments = []
        for number, states in enumerate(network(wave), start=1):
            if self.layers is None or number in self.layers:
                values = functional.layer_norm(states, states.shape[1:])
                mean = values.mean(dim=0)
                moments.append(torch.stack([mean, (values - mean).square().mean(dim=0)]))
        return torch.stack(moments)


def prepare(wave: Tensor, trim: float | None) -> Tensor:
    """(samples,) -> the same without its offset and its silent ends, at one level whatever the gain."""
    if not wave.isfinite().all():
        raise UserError("A clip in waves holds NaN or infinite samples. Remove it, or repair them.")
    wave = wave - wave.mean()
    if trim is not None:
        power = functional.pad(wave, (0, -len(wave) % BLOCK)).view(-1, BLOCK).square().mean(dim=1)
        first, last = (power >= power.max() * 10 ** (-trim / 10)).nonzero()[[0, -1], 0].tolist()
        wave = wave[max(first - MARGIN, 0) * BLOCK : (last + 1 + MARGIN) * BLOCK]
    return wave * (LEVEL / wave.square().mean().sqrt().clamp_min(SILENCE))


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies it. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.cpu._is_avx512_bf16_supported()


def _architecture(checkpoint: Checkpoint) -> tuple[type[Network], Config]:
    config = checkpoint.config()
    if (kind := config.get("model_type")) not in NETWORKS:
        raise UserError(f"Cannot use {checkpoint.name}. {unknown('kind of encoder', kind, NETWORKS)}")
    # Each of these changes the network without changing the names of the tensors that we read.
    plain = {"activation_function": "gelu", "hidden_act": "gelu", "feat_extract_activation": "gelu"}
    for key, value in (plain | {"adapter_attn_dim": None, "conv_pos_batch_norm": False}).items():
        if config.get(key, value) != value:
            raise UserError(f"Cannot use {checkpoint.name}: ser lacks encoders with {key}={config[key]}.")
    return NETWORKS[kind], config


@lru_cache(maxsize=2)
def _load(checkpoint: Checkpoint, depth: int | None, dtype: torch.dtype, device: torch.device) -> Network:
    network, config = _architecture(checkpoint)
    try:
        available = config[network.depth_key]
        if depth is not None and depth > available:
            raise UserError(
                f"The encoder {checkpoint.name} has {available} layers, so it has no layer {depth}. "
                "Set method.layers, or method.layers=null for all."
            )
        # A checkpoint with a decoder or a task's head keeps the encoder under a prefix.
        prefix = "model." if config["model_type"] == "whisper" else f"{config['model_type']}."
        tensors = {name.removeprefix(prefix): read for name, read in checkpoint.tensors().items()}
        return network(config, Weights(tensors, dtype, device), depth or available)
    except KeyError as error:
        raise UserError(f"The encoder {checkpoint.name} is incomplete: it lacks {error}.") from None
