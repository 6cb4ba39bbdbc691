"""A frozen, pretrained speech encoder, pooled over time in each layer."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from ser.audio.activity import spanned
from ser.errors import UserError
from ser.features.batches import GPU_SAMPLES, SILENCE, Lengths, check_finite, checked_lengths
from ser.features.encoder_files import Checkpoint
from ser.features.encoder_loading import Precision, depth_and_width, load_network
from ser.features.int8 import has_int8, suits_int8
from ser.features.recursion import whole_blocks
from ser.features.speech import detected_speech
from ser.frames import length_mask
from ser.parts import Feature
from ser.support.settings import Count, Positive

if TYPE_CHECKING:
    from ser.features.encoder_networks import Network

BLOCK = 320  # samples whose level is judged together: 20 ms
MARGIN = 5  # blocks of silence kept on each side
LEVEL = 0.05  # root mean square: 26 dB under full scale, as is usual for speech
LEAST_VARIANCE = 1e-12  # the root of none, as of a single frame, has no gradient

_loading = threading.Lock()
_load = lru_cache(maxsize=2)(load_network)


class PretrainedEncoder(Feature, kind="pretrained_encoder"):
    """(clips, samples) -> (clips, layers, 2 * width): each layer's mean over time, then its deviation.

    `encoder` is a hub name or a folder. Without a `revision` it takes the one that `pinned` has for that
    name, or else the newest. `layers` count from 1, and None is all. With `detect` it hears the detected
    speech alone, and ends more than `trim` dB under the loudest part are cut off. It runs on the device of
    its input.
    """

    gives = "map"

    def __init__(
        self,
        encoder: str,
        revision: str | None = None,
        layers: list[Count] | None = None,
        trim: Positive | None = 35.0,
        precision: Literal["auto", "float32", "bfloat16", "int8"] = "auto",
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
        depth_and_width(self.checkpoint)
        self.checkpoint.tensors()

    def resolved(self, device: torch.device) -> dict[str, Any]:
        return {"precision": self.precision_on(device)}

    def precision_on(self, device: torch.device) -> Precision:
        if self.precision == "int8" and not has_int8(device):
            raise UserError("precision=int8 is for a CPU with AVX2. Use 'auto'.")
        if self.precision != "auto":
            return self.precision
        if has_int8(device) and suits_int8(depth_and_width(self.checkpoint)[1]):
            return "int8"
        return "bfloat16" if has_bfloat16(device) else "float32"

    def network(self, device: torch.device, precision: Precision | None = None) -> "Network":
        """Shared, and not a submodule: the weights are neither copied for each fold nor saved."""
        with _loading:
            return _load(self.checkpoint, self.depth, precision or self.precision_on(device), device)

    @property
    def depth(self) -> int | None:
        return self.layers[-1] if self.layers else None

    @torch.no_grad()
    def forward(self, waves: Tensor, lengths: Lengths = None) -> Tensor:
        counts, precision = checked_lengths(waves, lengths), self.precision_on(waves.device)
        network = self.network(waves.device, precision)
        # On the CPU, where a GPU would be waited for at every cut.
        clips = [wave[:count] for wave, count in zip(waves.float().cpu(), counts, strict=True)]
        clips = [prepare(detected_speech(clip) if self.detect else clip, self.trim) for clip in clips]
        with torch.autocast(waves.device.type, torch.bfloat16, enabled=precision == "bfloat16"):
            return self.pool(network, clips, waves.device)

    def pool(
        self,
        network: "Network",
        clips: Sequence[Tensor],
        device: torch.device,
        attention: Tensor | None = None,
    ) -> Tensor:
        """Each (samples,), as `prepare` gives it -> (clips, layers, 2 * width).

        With `attention` (layers, width), the frames that lie along it count for more.
        """
        # A clip too long for the network is heard in equal parts.
        sizes = [math.ceil(len(clip) / network.longest) for clip in clips]
        parts = [part for clip, size in zip(clips, sizes, strict=True) for part in clip.tensor_split(size)]
        # Outside training a CPU takes one at a time, so that not even rounding depends on the batch.
        is_alone = device.type == "cpu" and not torch.is_grad_enabled()
        step = 1 if is_alone else max(1, GPU_SAMPLES // max(map(len, parts)))
        batches = (parts[first : first + step] for first in range(0, len(parts), step))
        moments = torch.cat([self.moments(network, batch, device, attention) for batch in batches])
        if len(parts) > len(clips):
            moments = torch.stack(list(map(of_whole, moments.split(sizes))))
        return with_deviations(moments)

    def moments(
        self, network: "Network", clips: list[Tensor], device: torch.device, attention: Tensor | None
    ) -> Tensor:
        """Each (samples,) -> (clips, layers, 2, width): mean and variance."""
        states, frames = network.embed(torch.cat(clips).to(device).split([clip.shape[0] for clip in clips]))
        wanted = [
            each
            for number, each in enumerate(network(states, frames), start=1)
            if self.layers is None or number in self.layers
        ]
        with torch.autocast(device.type, enabled=False):
            own = torch.tensor(frames, device=device)
            inside = length_mask(own, max(frames))[:, None]  # (clips, 1, frames)
            shares, moments = inside / own[:, None, None], []
            for layer, each in enumerate(wanted):
                values = functional.layer_norm(each.float(), each.shape[2:])
                if attention is not None:
                    shares = (values @ attention[layer])[:, None].where(inside, -torch.inf).softmax(dim=2)
                mean = shares @ values
                moments.append(torch.cat([mean, shares @ (values - mean).square()], dim=1))
            return torch.stack(moments, dim=1)


def of_whole(moments: Tensor) -> Tensor:
    """The means and variances of equal parts (parts, layers, 2, width) -> those of the whole."""
    means, variances = moments.unbind(dim=2)
    return torch.stack([means.mean(dim=0), variances.mean(dim=0) + means.var(dim=0, correction=0)], dim=1)


def with_deviations(moments: Tensor) -> Tensor:
    """Means and variances (clips, layers, 2, width) -> (clips, layers, 2 * width)."""
    return torch.cat([moments[:, :, 0], moments[:, :, 1].clamp_min(LEAST_VARIANCE).sqrt()], dim=2)


def prepare(wave: Tensor, trim: float | None) -> Tensor:
    """(samples,) -> the same without its offset and its silent ends, at one level whatever the gain."""
    if not torch.compiler.is_exporting():
        check_finite(wave.sum(dtype=torch.float64).item())
    wave = wave - wave.mean()
    if trim is not None:
        power = whole_blocks(wave, BLOCK).square().mean(dim=1)
        loud = spanned(power >= power.max() * 10 ** (-trim / 10)).float()
        kept = functional.max_pool1d(loud[None], 2 * MARGIN + 1, 1, MARGIN)[0] > 0
        wave = wave[kept[:, None].expand(-1, BLOCK).flatten()[: wave.shape[0]]]
    return wave * (LEVEL / wave.square().mean().sqrt().clamp_min(SILENCE))


def has_bfloat16(device: torch.device) -> bool:
    """Whether it is a GPU that multiplies it. A CPU that does is faster still in int8."""
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
