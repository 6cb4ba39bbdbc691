"""Inference with Whisper's encoder and the wav2vec 2.0 family, straight from a checkpoint's tensors.

Only matrix products use the given precision. Sums, norms and attention stay in float32, so rounding does
not pile up over the layers. tests/test_encoder.py holds every architecture to transformers' own.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from ser import SAMPLE_RATE

Config = Mapping[str, Any]
Transform = Callable[[Tensor], Tensor]

FFT, HOP = 400, 160  # Whisper's spectrogram
DECADES = 8  # of power that Whisper hears below a clip's loudest cell
TYPICAL_FRAMES = 128  # guides the layout of packed weights; any number of frames works


class Weights:
    """A checkpoint's tensors below a prefix, as functions on (frames, width)."""

    def __init__(
        self, tensors: Mapping[str, Callable[[], Tensor]], dtype: torch.dtype, device: torch.device
    ) -> None:
        self.tensors, self.dtype, self.device = tensors, dtype, device

    def below(self, prefix: str) -> "Weights":
        own = {name.removeprefix(prefix): t for name, t in self.tensors.items() if name.startswith(prefix)}
        return Weights(own, self.dtype, self.device)

    def get(self, name: str, dtype: torch.dtype = torch.float32) -> Tensor:
        return self.tensors[name]().to(self.device, dtype, copy=True)

    def bias(self, name: str, dtype: torch.dtype = torch.float32) -> Tensor | None:
        return self.get(f"{name}.bias", dtype) if f"{name}.bias" in self.tensors else None

    def norm(self, name: str, eps: float) -> Transform:
        weight, bias = self.get(f"{name}.weight"), self.bias(name)
        return lambda values: functional.layer_norm(values, weight.shape, weight, bias, eps)

    def linear(self, name: str) -> Transform:
        """It answers in the reduced precision. A convolution's kernel is flattened."""
        dtype = self.dtype
        weight, bias = self.get(f"{name}.weight", dtype).flatten(1), self.bias(name, dtype)
        packs = weight.is_cpu and dtype == torch.bfloat16 and torch.backends.mkldnn.is_available()
        if packs and torch.ops.mkldnn._is_mkldnn_bf16_supported():
            # Otherwise oneDNN rearranges the weights again for every clip.
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, TYPICAL_FRAMES)
            product = torch.ops.mkldnn._linear_pointwise
            return lambda values: product(values.to(dtype), packed, bias, "none", [], "")
        return lambda values: functional.linear(values.to(dtype), weight, bias)

    def convolution(self, name: str, size: int, stride: int, padding: int = 0) -> Transform:
        linear = self.linear(name)

        def convolve(values: Tensor) -> Tensor:
            patches = functional.pad(values, (0, 0, padding, padding)).unfold(0, size, stride)
            return linear(patches.flatten(1).contiguous()).float()

        return convolve


class Layer:
    """One transformer layer. `names`: its attention, that one's norm, the two dense maps and their norm."""

    def __init__(
        self, weights: Weights, names: tuple[str, ...], heads: int, eps: float, norm_first: bool
    ) -> None:
        attention, attention_norm, expand, contract, dense_norm = names
        self.query, self.key, self.value, self.merge = (
            weights.linear(f"{attention}.{role}_proj") for role in ("q", "k", "v", "out")
        )
        self.expand, self.contract = weights.linear(expand), weights.linear(contract)
        self.attention_norm, self.dense_norm = (weights.norm(n, eps) for n in (attention_norm, dense_norm))
        self.heads, self.norm_first, self.dtype = heads, norm_first, weights.dtype

    def attend(self, values: Tensor, bias: Transform | None) -> Tensor:
        reduced = values.to(self.dtype)
        query, key, value = (
            project(reduced).float().unflatten(1, (self.heads, -1)).transpose(0, 1)[None]
            for project in (self.query, self.key, self.value)
        )
        mixed = functional.scaled_dot_product_attention(query, key, value, bias(values) if bias else None)
        return self.merge(mixed[0].transpose(0, 1).flatten(1))

    def dense(self, values: Tensor) -> Tensor:
        return self.contract(functional.gelu(self.expand(values)))

    def __call__(self, states: Tensor, bias: Transform | None = None) -> Tensor:
        """(frames, width) -> (frames, width)."""
        if self.norm_first:
            states = states + self.attend(self.attention_norm(states), bias)
            return states + self.dense(self.dense_norm(states))
        states = self.attention_norm(states + self.attend(states, bias))
        return self.dense_norm(states + self.dense(states))


class Network:
    """An encoder's front end and its first `depth` layers."""

    depth_key: ClassVar[str]  # the entry of config.json that counts the layers
    longest = 30 * SAMPLE_RATE  # samples at once
    layers: list[Layer]

    def __init__(self, config: Config, weights: Weights, depth: int) -> None:
        raise NotImplementedError

    def embed(self, wave: Tensor) -> Tensor:
        """(samples,) -> (frames, width), with at least one frame."""
        raise NotImplementedError

    def attention_bias(self, index: int) -> Transform | None:
        return None

    def __call__(self, wave: Tensor) -> Iterator[Tensor]:
        """(samples,) -> each layer's states (frames, width)."""
        states = self.embed(wave)
        for index, layer in enumerate(self.layers):
            states = layer(states, self.attention_bias(index))
            yield states


class Whisper(Network):
    """Radford et al., 2022. It sees the clip's own frames, where the original pads every clip to 30 s."""

    depth_key = "encoder_layers"
    NAMES = ("self_attn", "self_attn_layer_norm", "fc1", "fc2", "final_layer_norm")

    def __init__(self, config: Config, weights: Weights, depth: int) -> None:
        from torchaudio.functional import melscale_fbanks

        weights = weights.below("encoder.")
        bands = config["num_mel_bins"]
        mel = melscale_fbanks(FFT // 2 + 1, 0, SAMPLE_RATE / 2, bands, SAMPLE_RATE, "slaney", "slaney")
        self.mel, self.window = mel.to(weights.device), torch.hann_window(FFT, device=weights.device)
        self.convolutions = [weights.convolution(f"conv{stride}", 3, stride, 1) for stride in (1, 2)]
        self.positions = weights.get("embed_positions.weight")
        self.longest = len(self.positions) * 2 * HOP
        heads = config["encoder_attention_heads"]
        self.layers = [
            Layer(weights.below(f"layers.{index}."), self.NAMES, heads, 1e-5, norm_first=True)
            for index in range(depth)
        ]

    def embed(self, wave: Tensor) -> Tensor:
        frames = 2 * math.ceil(len(wave) / (2 * HOP))
        wave = functional.pad(wave, (0, frames * HOP + FFT - len(wave)))
        spectra = torch.stft(wave, FFT, HOP, window=self.window, return_complex=True).T[:frames]
        levels = (spectra.abs().square() @ self.mel).clamp_min(1e-10).log10()
        values = (levels.maximum(levels.max() - DECADES) + 4) / 4
        for convolve in self.convolutions:
            values = functional.gelu(convolve(values))
        return values + self.positions[: len(values)]


class Wav2Vec2(Network):
    """Baevski et al., 2020; also XLS-R, MMS and HuBERT, which share its architecture."""

    depth_key = "num_hidden_layers"
    NAMES = (
        "attention",
        "layer_norm",
        "feed_forward.intermediate_dense",
        "feed_forward.output_dense",
        "final_layer_norm",
    )

    def __init__(self, config: Config, weights: Weights, depth: int) -> None:
        eps, norm_first = config["layer_norm_eps"], config["do_stable_layer_norm"]
        self.standardise = config.get("do_normalize", True)
        self.front: list[Transform] = []
        self.shortest, hop = 1, 1
        for index, (size, stride) in enumerate(
            zip(config["conv_kernel"], config["conv_stride"], strict=True)
        ):
            block = weights.below(f"feature_extractor.conv_layers.{index}.")
            self.front.append(block.convolution("conv", size, stride))
            if config["feat_extract_norm"] == "layer":
                self.front.append(block.norm("layer_norm", 1e-5))
            elif index == 0:
                self.front.append(
                    _norm_over_time(block.get("layer_norm.weight"), block.get("layer_norm.bias"))
                )
            self.front.append(functional.gelu)
            self.shortest, hop = self.shortest + (size - 1) * hop, hop * stride
        if config.get("feat_proj_layer_norm", True):
            self.front.append(weights.norm("feature_projection.layer_norm", eps))
        self.front += [weights.linear("feature_projection.projection"), Tensor.float]
        groups = config["num_conv_pos_embedding_groups"]
        self.front.append(_add_positions(weights.below("encoder.pos_conv_embed.conv."), groups))
        if not norm_first:
            self.front.append(weights.norm("encoder.layer_norm", eps))
        heads = config["num_attention_heads"]
        self.layers = [
            Layer(weights.below(f"encoder.layers.{index}."), self.NAMES, heads, eps, norm_first)
            for index in range(depth)
        ]

    def embed(self, wave: Tensor) -> Tensor:
        if self.standardise:
            wave = functional.layer_norm(wave, wave.shape, eps=1e-7)
        values = functional.pad(wave, (0, max(self.shortest - len(wave), 0)))[:, None]
        for step in self.front:
            values = step(values)
        return values


def _norm_over_time(weight: Tensor, bias: Tensor) -> Transform:
    def norm(values: Tensor) -> Tensor:
        centred = values - values.mean(dim=0)
        return torch.addcmul(bias, centred, weight * (centred.square().mean(dim=0) + 1e-5).rsqrt())

    return norm


def _add_positions(weights: Weights, groups: int) -> Transform:
    # torch has stored a normalised kernel under two pairs of names.
    old = "weight_g" in weights.tensors
    names = ("weight_g", "weight_v") if old else [f"parametrizations.weight.original{n}" for n in (0, 1)]
    length, direction = map(weights.get, names)
    kernel, bias = length * direction / direction.norm(dim=(0, 1), keepdim=True), weights.get("bias")

    def add(values: Tensor) -> Tensor:
        context = functional.conv1d(values.T, kernel, bias, padding=kernel.shape[2] // 2, groups=groups)
        return values + functional.gelu(context.T[: len(values)])

    return add


class WavLM(Wav2Vec2):
    """Chen et al., 2022: wav2vec 2.0, with a bias on attention by distance, which each frame gates."""

    def __init__(self, config: Config, weights: Weights, depth: int) -> None:
        super().__init__(config, weights, depth)
        attentions = [weights.below(f"encoder.layers.{index}.attention.") for index in range(depth)]
        self.gates = [(a.linear("gru_rel_pos_linear"), a.get("gru_rel_pos_const")[0]) for a in attentions]
        table, self.reach = attentions[0].get("rel_attn_embed.weight"), config["max_bucket_distance"]
        # Each direction has half of the buckets: one for each near distance, then logarithmic ones.
        half, near = len(table) // 2, len(table) // 4
        offsets = torch.arange(-self.reach, self.reach + 1, device=weights.device)
        far = near + (offsets.abs().clamp_min(1) / near).log() / math.log(self.reach / near) * (half - near)
        buckets = offsets.abs().where(offsets.abs() < near, far.long().clamp_max(half - 1))
        self.by_offset = table[buckets + half * (offsets > 0)].T  # (heads, offsets)

    def attention_bias(self, index: int) -> Transform:
        project, constant = self.gates[index]
        heads = len(self.by_offset)

        def bias(values: Tensor) -> Tensor:
            gates = project(values.reshape(len(values) * heads, -1)).float().view(-1, heads, 2, 4)
            first, second = gates.sum(dim=3).sigmoid().transpose(0, 1).chunk(2, dim=2)  # (heads, frames, 1)
            times = torch.arange(len(values), device=values.device)
            offsets = (times - times[:, None]).clamp(-self.reach, self.reach) + self.reach
            return ((first * (second * constant - 1) + 2) * self.by_offset[:, offsets])[None]

        return bias


# By the `model_type` of config.json.
NETWORKS: dict[str, type[Network]] = {
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "hubert": Wav2Vec2,
    "wavlm": WavLM,
}
