"""The one Trainer set-up that fits every network."""

import copy
import gc
import logging
import os
import signal
import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import nn
from torch.optim import Optimizer

from ser.errors import UserError
from ser.frames import Value
from ser.parts import Development, Inputs, TrainingRows
from ser.parts.description import digest
from ser.support.seeded_layers import own_generators
from ser.training.checkpoints import OURS, Resumption
from ser.training.classifier import Classifier, FusedClassifier, Training
from ser.training.plan import Loss, MakeOptimiser, Plan, Steps, cross_entropy, squared_error
from ser.training.stack import Stack, stacking_key
from ser.training.stopping import BestEpoch, Epochs, curves_of

LARGE_BYTES = 2**25


def train(
    name: str,
    network: nn.Module,
    inputs: Value | Inputs,
    rows: TrainingRows,
    *,
    epochs: int,
    batch_size: int,
    optimiser: MakeOptimiser,
    one_cycle: bool = False,
    loss: Loss | None = None,
    dev: Development | None = None,
    clip: float | None = None,
    is_small: bool = False,
    fused: Callable[[Plan, Optimizer, Any], Steps] | None = None,
) -> None:
    """Fit `network` in place on the inputs' device, and leave it in eval mode.

    By default the loss is the cross-entropy with the labels, balanced, or with the shares, or the ratings'
    squared error. With `dev`, whose inputs are like `inputs`, it stops early and keeps its best epoch. `clip`
    limits the gradient's norm, unless the trainer's settings do.
    The loss by epoch goes to the context's `curves[name]`, and a long training goes on from its checkpoint.
    A network that `is_small` has batches of one size, and on a GPU is stacked with the other folds': it must
    suit `run_widened`, and `one_cycle` then needs AdamW. On a CPU, `fused` takes the steps.
    """
    plan = Plan(
        name,
        network.train(),
        Inputs.of(inputs),
        rows,
        epochs,
        batch_size,
        optimiser,
        one_cycle,
        loss or (squared_error if rows.target.kind == "ratings" else cross_entropy),
        is_small,
        fused if rows.target.kind == "classes" else None,
        dev,
        clip,
    )
    if is_small and rows.context.stack and _has_plain_steps(plan) and not dev:
        rows.context.stack(plan)
    else:
        _train_alone(plan)
    network.eval()


def train_together(plans: Sequence[Plan]) -> None:
    """As few stacks as the networks' shapes and the device's memory allow."""
    alike = defaultdict(list)
    for plan in plans:
        alike[stacking_key(plan)].append(plan)
    for same in alike.values():
        _train_stacked(same)


def _has_plain_steps(plan: Plan) -> bool:
    settings = plan.context.trainer
    return not settings.callbacks and settings.accumulate_grad_batches == 1


def _train_alone(plan: Plan) -> None:
    settings = plan.context.trainer
    is_exact = settings.precision == "32-true" and not plan.gradient_limit
    classifier = (FusedClassifier if plan.fused and is_exact and _has_plain_steps(plan) else Classifier)(plan)
    best = BestEpoch(plan) if plan.dev else None
    watchers = [best, Epochs(plan, best) if plan.inputs.seconds is not None else None]
    try:
        _fit(classifier, [plan], [each for each in watchers if each])
    except torch.OutOfMemoryError:
        raise UserError(
            f"The GPU has too little memory for '{plan.name}'. Halve its batch_size, {plan.batch_size}, "
            f"and set trainer.accumulate_grad_batches={2 * settings.accumulate_grad_batches}"
        ) from None
    if best:
        best.restore()
    plan.context.curves.update(curves_of(plan, classifier.losses, best))


def _train_stacked(plans: Sequence[Plan]) -> None:
    if len(plans) == 1:
        _train_alone(plans[0])
        return
    before = [(generator, generator.get_state()) for generator in own_generators(plans[0].network)]
    try:
        stack: Stack | None = Stack(plans)
        _fit(stack, plans)  # type: ignore[arg-type]
    except torch.OutOfMemoryError:
        stack = None
    if stack is not None:
        for plan, curve in zip(plans, stack.curves(), strict=True):
            plan.context.curves[plan.name] = curve
        return
    gc.collect()  # the failed step's tensors
    for generator, state in before:
        generator.set_state(state)
    _train_stacked(plans[: len(plans) // 2])
    _train_stacked(plans[len(plans) // 2 :])


def _fit(module: Training, plans: Sequence[Plan], watchers: Sequence[pl.Callback] = ()) -> None:
    _quieten_lightning()
    if sum(each.inputs.size_in_bytes for each in plans if each.inputs.seconds is None) > LARGE_BYTES:
        gc.collect()  # earlier Trainers and their inputs refer to each other, and full collections are rare
    plan, device = plans[0], plans[0].inputs.device
    context, ranks = plan.context, plan.ranks
    # A fit may train several networks of one name, but always in the same order.
    numbers = [next(each.context.trainings) for each in plans]
    title = f"{numbers[0]}_{plan.name}"
    members = [(each.context.checkpoints and each.context.checkpoints.parent.name) for each in plans]
    # A generator's state suits one kind of device only, and a stack's one set of folds.
    resumption = Resumption(plan.name, f"{title}_{digest(device.type, members, numbers)[:8]}", context, ranks)
    callbacks = copy.deepcopy(list(context.trainer.callbacks))
    logs = context.logs / title if callbacks and context.logs else None
    trainer = pl.Trainer(
        accelerator=device.type,
        devices=ranks.devices,
        num_nodes=ranks.nodes,
        strategy="ddp" if ranks.count > 1 else SingleDeviceStrategy(device),
        use_distributed_sampler=False,
        max_epochs=plan.epochs,
        precision=context.trainer.precision,
        accumulate_grad_batches=context.trainer.accumulate_grad_batches,
        limit_val_batches=None if plan.dev else 0,
        num_sanity_val_steps=0,
        inference_mode=False,
        callbacks=[*watchers, *callbacks, _KeepSignals(), resumption],
        logger=CSVLogger(logs, name=None, version="") if logs else False,
        enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
        enable_progress_bar=any(isinstance(each, pl.callbacks.ProgressBar) for each in callbacks),
        enable_model_summary=False,
        # Under Slurm a Trainer resumes from any checkpoint in its folder, such as another fold's.
        default_root_dir=logs or os.devnull,
        plugins=[LightningEnvironment(), resumption.io],  # the ranks are ours, whatever cluster they run on
    )
    try:
        trainer.fit(module, datamodule=module.data(), ckpt_path=OURS if resumption.saved else None)
    except SystemExit as stop:  # Lightning's answer to Ctrl-C
        raise stop.__context__ or stop from None
    finally:
        for each in plans:
            each.network.to(device)  # Lightning leaves it on the CPU


class _KeepSignals(pl.Callback):
    """Lightning's own handler of SIGTERM would end the program with a status of success."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if threading.current_thread() is threading.main_thread() and self.handler is not None:
            signal.signal(signal.SIGTERM, self.handler)


def _quieten_lightning() -> None:
    """Or every fold repeats a page of notices. It stays, since other folds' threads may still train."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
