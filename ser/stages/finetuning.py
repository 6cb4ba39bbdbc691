"""A pretrained encoder, trained with its pooling and an output layer: whole, or through LoRA."""

import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ser import SAMPLE_RATE
from ser.errors import UserError
from ser.features.encoder import PretrainedEncoder, prepare
from ser.features.encoder_loading import depth_and_width, load_network
from ser.features.waveform import as_waves
from ser.frames import Frames
from ser.parts import Head, Inputs, NetworkStage, TrainingRows, in_batches
from ser.parts.inputs import fit_on
from ser.stages.scaling import Standardise
from ser.support.seeded_layers import Dropout, changing_state
from ser.support.settings import Count, NonNegative, Positive, ProperFraction, Size
from ser.support.threads import side_by_side

PROBE_CLIPS = 5_000
PROBE_SOFTENING = 0.5  # it has seen the training clips, and is too sure of them for the encoder to learn
RATE_BY_WIDTH, LORA_RATE = 0.025, 3e-4  # by default: Adam's steps add up over a layer's inputs
GRADIENT_NORM = 1.0


class FineTuned(NetworkStage, kind="fine_tuned"):
    """Waveforms -> (clips, layers · 2 · width): `encoder`'s means and deviations, under a learned attention.

    The output layer starts as `probe`, a linear head that is fitted on the encoder as it came: a random one
    would distort the encoder before it had learned anything.

    With `lora`, a rank, each linear layer is frozen and gains a pair of thin ones. Training hears a random
    `crop_seconds` of a longer clip. The stage's `state_dict` holds only what training has changed.
    """

    takes = ("waves",)
    is_large = True
    outputs: Tensor  # the number of classes or ratings

    def __init__(
        self,
        encoder: PretrainedEncoder,
        probe: Head,
        lora: Size | None = None,
        epochs: Count = 4,
        batch_size: Count = 16,
        learning_rate: Positive | None = None,
        head_learning_rate: Positive = 2e-4,
        weight_decay: NonNegative = 0.01,
        dropout: ProperFraction = 0.2,
        label_smoothing: ProperFraction = 0.1,
        crop_seconds: Positive = 12.0,
    ) -> None:
        super().__init__()
        self.encoder, self.lora, self.epochs, self.batch_size = encoder, lora, epochs, batch_size
        self.rates, self.weight_decay = (learning_rate, head_learning_rate), weight_decay
        self.label_smoothing, self.crop = label_smoothing, max(1, int(crop_seconds * SAMPLE_RATE))
        if probe.takes != "vector":
            raise UserError("probe must be a linear head on vectors, such as discriminant or ridge.")
        self.probe, self.scale, self.dropout = probe, Standardise(), Dropout(dropout)  # only a copy is fitted
        self.register_state_dict_post_hook(_leave_out_frozen)

    def build(self) -> None:
        if hasattr(self, "network"):  # a checkpoint is loaded into the layers that the optimiser has
            return
        checkpoint, device = self.encoder.checkpoint, self.outputs.device
        self.network = load_network(checkpoint, self.encoder.depth, "float32", torch.device("cpu"))
        width, layers = depth_and_width(checkpoint)[1], len(self.encoder.layers or self.network.layers)
        with torch.random.fork_rng(devices=[]):  # new layers draw their weights, which `fit` then sets
            self.output = nn.Linear(layers * 2 * width, int(self.outputs))
            if self.lora:
                _add_lora(self.network, self.lora)
            else:
                self.network.layers.requires_grad_()
        self.attention = nn.Parameter(torch.zeros(layers, width))
        self.to(device)

    def train(self, mode: bool = True) -> "FineTuned":
        super().train(mode)
        if hasattr(self, "network"):
            self.network.eval()  # its own dropout would draw from the global generator
        return self

    @in_batches
    def fit(self, inputs: Inputs, rows: TrainingRows) -> None:
        from ser.training import cross_entropy, train

        self.keep(outputs=torch.tensor(len(rows.target.names), device=inputs.device))
        self.build()
        self._initialise(inputs, rows)
        own, head = self.rates
        default = LORA_RATE if self.lora else RATE_BY_WIDTH / self.attention.shape[1]
        groups: list[dict[str, Any]] = [
            {
                "params": [each for each in self.network.parameters() if each.requires_grad],
                "lr": own or default,
            },
            {"params": [self.attention, *self.output.parameters()], "lr": head},
        ]
        is_rated = rows.target.kind == "ratings"
        train(
            "finetune",
            _WithOutput(self),
            inputs,
            rows,
            epochs=self.epochs,
            batch_size=self.batch_size,
            optimiser=lambda _: torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True),
            one_cycle=True,
            loss=None if is_rated else partial(cross_entropy, smoothing=self.label_smoothing),
            dev=rows.dev,
            clip=GRADIENT_NORM,
        )

    @torch.no_grad()
    def _initialise(self, inputs: Inputs, rows: TrainingRows) -> None:
        self.dropout.generator = generator = rows.generator(inputs.device)
        for name, parameter in self.network.named_parameters():
            if "lora_A" in name:
                bound = parameter.shape[1] ** -0.5
                parameter.uniform_(-bound, bound, generator=generator)
        originals = rows.families[:, 0]  # in the order of their digests, so any stretch is a random sample
        one_of_each = rows.groups[:, originals].int().argmax(dim=1)
        sample = torch.cat([originals[:PROBE_CLIPS], originals[one_of_each]]).unique()
        pooled = inputs[sample].deferred(self.eval()._pooled).whole()
        self.scale.fit(pooled, rows)
        probe, origin = copy.deepcopy(self.probe).to(inputs.device), torch.zeros_like(pooled[:1])
        fit_on(probe, Inputs.of(self.scale(pooled)), rows.select(sample).with_context(chosen={}))
        factor = PROBE_SOFTENING if rows.target.kind == "classes" else 1
        self.output.weight.copy_(factor * torch.autograd.functional.jacobian(probe, origin)[0, :, 0])
        self.output.bias.copy_(factor * probe(origin)[0])

    def _pooled(self, waves: Frames) -> Tensor:
        clips = [prepare(clip, self.encoder.trim) for clip in as_waves(waves.to("cpu"))]
        pool = partial(self.encoder.pool, self.network, device=waves.device, attention=self.attention)
        if self.training:
            return pool(list(map(self._cropped, clips))).flatten(1)
        if waves.device.type != "cpu" or len(clips) == 1 or torch.is_grad_enabled():
            return pool(clips).flatten(1)
        return torch.cat(list(side_by_side(torch.no_grad()(pool), ([clip] for clip in clips)))).flatten(1)

    def _cropped(self, clip: Tensor) -> Tensor:
        if len(clip) <= self.crop or (generator := self.dropout.generator) is None:
            return clip
        first = int(torch.randint(len(clip) - self.crop, (), generator=generator, device=generator.device))
        return clip[first : first + self.crop]

    def forward(self, inputs: Frames) -> Tensor:
        return self.scale(self._pooled(inputs))

    def logits(self, outputs: Tensor) -> Tensor:
        return self.output(outputs)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *args: Any) -> None:
        super()._load_from_state_dict(state, prefix, *args)
        state |= _frozen(self, prefix)


class _WithOutput(nn.Module):
    def __init__(self, stage: FineTuned) -> None:
        super().__init__()
        self.stage = stage

    def forward(self, waves: Frames) -> Tensor:
        return self.stage.logits(self.stage.dropout(self.stage(waves)))


def _frozen(stage: FineTuned, prefix: str) -> dict[str, Tensor]:
    """What the encoder's own files hold."""
    if not hasattr(stage, "network"):
        return {}
    state, changing = stage.network.state_dict(), changing_state(stage.network)
    return {f"{prefix}network.{name}": each for name, each in state.items() if name not in changing}


def _leave_out_frozen(stage: FineTuned, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name in _frozen(stage, prefix):
        del state[name]


def _add_lora(network: Any, rank: int) -> None:
    """Hu et al., 2022."""
    from peft import LoraConfig, inject_adapter_in_model

    called = {module for parent in network.replaceable() for module in parent.modules()}
    names = [n for n, each in network.model.named_modules() if isinstance(each, nn.Linear) and each in called]
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names), network.model)
