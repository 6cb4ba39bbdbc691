"""transformers' speech encoders, run layer by layer on each clip's own length. Import it late: it is slow."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from ser import SAMPLE_RATE
from ser.features.batches import at_least
from ser.frames import length_mask

FFT, HOP = 400, 160  # Whisper's spectrogram
DECADES = 8  # of power that Whisper hears below a clip's loudest cell


class Network(nn.Module):
    """An encoder's front end and its first `depth` layers. `model` has no weights until they are assigned."""

    model: Any
    prefixes: tuple[str, ...]  # under which a checkpoint may hold `model`
    longest = 30 * SAMPLE_RATE  # samples at once

    def __init__(self, config: Mapping[str, Any], depth: int) -> None:
        super().__init__()

    @property
    def layers(self) -> nn.ModuleList:
        raise NotImplementedError

    def replaceable(self) -> Iterator[nn.Module]:
        """The modules whose linear layers are only ever called, so that others can stand in for them."""
        return iter(self.layers)

    def loaded(self) -> None:
        """Called once `model` has its weights."""

    def embed(self, waves: Sequence[Tensor]) -> tuple[Tensor, list[int]]:
        """Each (samples,) -> (clips, frames, width), and each clip's own frames: at least one."""
        raise NotImplementedError

    def forward(self, states: Tensor, frames: Sequence[int]) -> Iterator[Tensor]:
        """What `embed` gives -> each layer's states (clips, frames, width). Padding changes nothing."""
        mask = _mask(frames, states)
        for layer in self.layers:
            states = _first(layer(states, attention_mask=None if mask is None else mask[:, None, None]))
            yield states


def _mask(frames: Sequence[int], states: Tensor) -> Tensor | None:
    """(clips, frames), or None without padding, which lets attention take its fastest path."""
    if min(frames) == states.shape[1]:
        return None
    return length_mask(torch.tensor(frames, device=states.device), states.shape[1])


def _first(outputs: Any) -> Tensor:
    return outputs[0] if isinstance(outputs, tuple) else outputs


class Whisper(Network):
    """Radford et al., 2022. Its own `forward` insists on 30 s, so its convolutions and layers are called."""

    prefixes = ("model.encoder.", "encoder.")
    mel: Tensor
    window: Tensor

    def __init__(self, config: Mapping[str, Any], depth: int) -> None:
        from torchaudio.functional import melscale_fbanks
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__(config, depth)
        own = transformers.WhisperConfig.from_dict(
            {**config, **dict.fromkeys(("encoder_layers", "num_hidden_layers"), depth)},
            attn_implementation="sdpa",
        )
        with torch.device("meta"):
            self.model = WhisperEncoder(own)
        mel = melscale_fbanks(
            FFT // 2 + 1, 0, SAMPLE_RATE / 2, own.num_mel_bins, SAMPLE_RATE, "slaney", "slaney"
        )
        self.register_buffer("mel", mel.T.contiguous(), persistent=False)
        self.register_buffer("window", torch.hann_window(FFT), persistent=False)
        self.longest = own.max_source_positions * 2 * HOP

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.layers

    def embed(self, waves: Sequence[Tensor]) -> tuple[Tensor, list[int]]:
        frames = [(wave.shape[0] + 2 * HOP - 1) // (2 * HOP) for wave in waves]
        padded, steps = pad_sequence(list(waves), batch_first=True), 2 * max(frames)
        padded = functional.pad(padded, (0, steps * HOP + FFT - padded.shape[1]))
        with torch.autocast(padded.device.type, enabled=False):
            spectra = torch.stft(padded, FFT, HOP, window=self.window, return_complex=True)[..., :steps]
            own = length_mask(2 * torch.tensor(frames, device=padded.device), steps)[:, None]
            power = self.mel @ (spectra.real.square() + spectra.imag.square())
            levels = (power * own).clamp_min(1e-10).log10()
            values = (levels.maximum(levels.amax(dim=(1, 2), keepdim=True) - DECADES) + 4) / 4 * own
        values = functional.gelu(self.model.conv2(functional.gelu(self.model.conv1(values))))
        return (self.model.embed_positions.weight[: max(frames)] + values.mT).contiguous(), frames


class Wav2Vec2(Network):
    """Baevski et al., 2020; also XLS-R, MMS and HuBERT, which share its architecture."""

    def __init__(self, config: Mapping[str, Any], depth: int) -> None:
        super().__init__(config, depth)
        self.prefixes, self.standardise = (f"{config['model_type']}.", ""), config.get("do_normalize", True)
        unused = {"mask_time_prob": 0.0, "mask_feature_prob": 0.0, "add_adapter": False}
        own = transformers.AutoConfig.for_model(**{**config, **unused, "num_hidden_layers": depth})
        with torch.device("meta"):
            self.model = transformers.AutoModel.from_config(own)
        self.shortest = 1
        for size, stride in zip(own.conv_kernel[::-1], own.conv_stride[::-1], strict=True):
            self.shortest = (self.shortest - 1) * stride + size

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.encoder.layers

    def loaded(self) -> None:
        # Or the kernel is normalised again for every clip.
        if nn.utils.parametrize.is_parametrized(convolution := self.model.encoder.pos_conv_embed.conv):
            nn.utils.parametrize.remove_parametrizations(convolution, "weight")

    def embed(self, waves: Sequence[Tensor]) -> tuple[Tensor, list[int]]:
        clips = list(map(self._convolved, waves))  # each alone, as the first layer may normalise over time
        states, encoder = pad_sequence(clips, batch_first=True).float(), self.model.encoder
        states = states + encoder.pos_conv_embed(states)
        is_norm_first = self.model.config.do_stable_layer_norm
        return states if is_norm_first else encoder.layer_norm(states), [clip.shape[0] for clip in clips]

    def _convolved(self, wave: Tensor) -> Tensor:
        """(samples,) -> (frames, width)."""
        if self.standardise:
            wave = functional.layer_norm(wave, wave.shape, eps=1e-7)
        wave = at_least(wave, self.shortest)
        return _first(self.model.feature_projection(self.model.feature_extractor(wave[None]).mT))[0]


class WavLM(Wav2Vec2):
    """Chen et al., 2022: wav2vec 2.0, with a bias on attention by distance that the layers hand on."""

    def replaceable(self) -> Iterator[nn.Module]:
        return (
            layer.get_submodule("feed_forward") for layer in self.layers
        )  # its attention reads the weights

    def forward(self, states: Tensor, frames: Sequence[int]) -> Iterator[Tensor]:
        mask, bias = _mask(frames, states), None
        for layer in self.layers:
            states, bias = layer(states, attention_mask=mask, position_bias=bias)[:2]
            yield states


# By the `model_type` of config.json.
NETWORKS: dict[str, type[Network]] = {
    "whisper": Whisper,
    "wav2vec2": Wav2Vec2,
    "hubert": Wav2Vec2,
    "wavlm": WavLM,
}
