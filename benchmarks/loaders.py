"""How much of a fine-tuning's time goes to its network: `SER_DATA=/corpora python benchmarks/loaders.py`.

Epochs on CREMA-D's files, through the real loaders, take turns with epochs on the same batches from memory.
"""

import time
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from harness import processor

from ser.augmentation import Distortion
from ser.cli.building import build, data_parts
from ser.cli.config import compose
from ser.cli.methods import build_method
from ser.data.store import FeatureStore
from ser.parts import TrainerSettings

SETTINGS = ["data=cremad", "method=finetune", "method.encoder=openai/whisper-tiny", "method.epochs=3"]
SAMPLE = "data.sample={anger:64,neutral:64,sadness:64}"


class Clock(pl.Callback):
    """After each epoch it runs that epoch's batches again, without a loader."""

    loaded, in_memory, waiting = [], [], []

    def on_train_epoch_start(self, *_: Any) -> None:
        self.batches, self.waited = [], 0.0
        self.began = self.ended = time.perf_counter()

    def on_train_batch_start(self, trainer: pl.Trainer, module: Any, batch: Any, *_: Any) -> None:
        self.waited += time.perf_counter() - self.ended
        self.batches.append(batch)

    def on_train_batch_end(self, *_: Any) -> None:
        self.ended = time.perf_counter()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        self.loaded.append((began := time.perf_counter()) - self.began)
        self.waiting.append(self.waited)
        optimiser = trainer.optimizers[0]
        for waves, expected, _ in self.batches:
            optimiser.zero_grad()
            module.plan.loss(module.network(waves), expected).mean().backward()
            module.configure_gradient_clipping(optimiser)
            optimiser.step()
        self.in_memory.append(time.perf_counter() - began)


if __name__ == "__main__":
    config = compose([*SETTINGS, SAMPLE])
    (source, subset), method = data_parts(config["data"]), build_method(config)
    table = subset.read(source).table
    augment = {name: build(name, config["distortion"][name], Distortion) for name in method.augment}
    inputs, rows = FeatureStore(table, method.features, augment=augment).training(np.arange(len(table)))
    method.fit(inputs, rows.with_context(trainer=TrainerSettings(callbacks=[Clock()])), [method.primary])
    loaded, in_memory, waiting = (sum(each[1:]) for each in (Clock.loaded, Clock.in_memory, Clock.waiting))
    print(
        f"{processor()}, {torch.get_num_threads()} threads, after the first epoch: "
        f"{2 * len(table) / loaded:.1f} clips a second, "
        f"which is {in_memory / loaded:.0%} of the speed from memory. "
        f"The network waits for {waiting / loaded:.1%} of the time."
    )
