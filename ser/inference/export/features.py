"""The features that can be exported, as pieces of a graph. Each takes one clip, (1, samples)."""

import copy
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ser.audio.activity import speech_in
from ser.audio.detector import CONTEXT, FRAME, detector
from ser.features.contours import Contours
from ser.features.cortex import CorticalModulation
from ser.features.encoder import PretrainedEncoder, of_whole, prepare, with_deviations
from ser.features.encoder_loading import Precision, depth_and_width, load_network
from ser.features.int8 import suits_int8
from ser.features.speech import Trimmed
from ser.features.waveform import Waveform
from ser.inference.export.cochlea import FixedSpectrogram
from ser.inference.export.graph import Graph, Wire
from ser.parts import Feature
from ser.parts.description import describe, digest
from ser.stages.finetuning import FineTuned

SAMPLES = (1,)  # the free axis of a clip
EXPORTED = (Trimmed, CorticalModulation, Contours, PretrainedEncoder, Waveform)


class Features:
    """Adds features to `graph`. Those that cut the clip alike share that work."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.trimmed = graph, dict[str, Wire]()

    def of(self, feature: Feature, wave: Wire) -> Wire:
        if getattr(feature, "detect", False):
            wave = self.speech if wave is self.graph.source else self._speech_of(wave)
        if isinstance(feature, Trimmed):
            key = digest(wave.value.name, describe(feature.silence_db))
            if key not in self.trimmed:
                self.trimmed[key] = self._trimmed(feature, wave)
            return self.of(feature.feature, self.trimmed[key])
        if isinstance(feature, PretrainedEncoder):
            return self._encoded(feature, _network(feature), None, wave)
        if isinstance(feature, CorticalModulation):
            fixed: Any = FixedSpectrogram(feature.spectrogram)
            feature = copy.deepcopy(feature, {id(feature.spectrogram): fixed})
        return wave if isinstance(feature, Waveform) else self.graph.add(feature, wave)

    def fine_tuned(self, stage: FineTuned, wave: Wire) -> Wire:
        """What the stage pools, before it is scaled."""
        return self._encoded(stage.encoder, stage.network, stage.attention.detach(), wave)

    @cached_property
    def speech(self) -> Wire:
        return self._speech_of(self.graph.source)

    def _speech_of(self, wave: Wire) -> Wire:
        return self.graph.add(_detected_speech, wave, uses=detector(), free_axes=SAMPLES)

    def _trimmed(self, feature: Trimmed, wave: Wire) -> Wire:
        plain = copy.copy(feature)
        plain.detect = False
        return self.graph.add(lambda clip: plain.trim(clip)[0], wave, uses=plain.framing, free_axes=SAMPLES)

    def _encoded(
        self, encoder: PretrainedEncoder, network: Any, attention: Tensor | None, wave: Wire
    ) -> Wire:
        graph = self.graph
        wave = graph.add(lambda clip: prepare(clip[0], encoder.trim)[None], wave, free_axes=SAMPLES)
        parts = graph.add(partial(_equal_parts, longest=network.longest), wave, free_axes=(0, 1))
        parts = parts._replace(example=parts.example.repeat(2, 1))  # torch takes a length of 1 as fixed
        body = Graph(f"part{next(graph.numbers)}", parts.example[0], (0,))
        moments = body.add(
            lambda part: encoder.moments(network, [part], part.device, attention)[0],
            body.source,
            uses=network,
        )
        return graph.add(
            lambda each: with_deviations(of_whole(each)[None]), graph.each_row(body, moments, parts)
        )


def _detected_speech(wave: Tensor) -> Tensor:
    samples = wave.shape[1]
    padded = functional.pad(wave[0] - wave.mean(), (CONTEXT, FRAME - 1))
    _, kept = speech_in(padded.unfold(0, CONTEXT + FRAME, FRAME), lambda frames: detector()(frames)[0])
    return wave[:, kept[torch.arange(samples) // FRAME]]


def _equal_parts(wave: Tensor, longest: int) -> Tensor:
    """(1, samples) -> (parts, samples // parts)."""
    parts = (wave.shape[1] + longest - 1) // longest
    size = wave.shape[1] // parts
    return wave[0, size * torch.arange(parts)[:, None] + torch.arange(size)]


def _network(encoder: PretrainedEncoder) -> nn.Module:
    from ser.inference.export.int8 import PortableInt8Linear

    precision: Precision = "int8" if is_int8(encoder) else "float32"
    return load_network(encoder.checkpoint, encoder.depth, precision, torch.device("cpu"), PortableInt8Linear)


def is_int8(encoder: PretrainedEncoder) -> bool:
    """As on an x86 processor, whatever this one is."""
    return encoder.precision in ("auto", "int8") and suits_int8(depth_and_width(encoder.checkpoint)[1])
