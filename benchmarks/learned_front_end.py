"""On a few Berlin clips and one core: does the loss fall, and do the filters move? Fills docs/learned.md."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from harness import processor, use_one_core
from tables import fill, markdown
from torch import Tensor, nn

from ser.cli.building import data_parts
from ser.cli.config import compose
from ser.cli.methods import build_method
from ser.data.store import FeatureStore
from ser.features.constant_q import ConstantQModulation
from ser.features.filterbank import CochlearFilterbank
from ser.features.modulation import GaborModulation

EPOCHS, BATCH = 6, 4
SHARED = ["data=berlin", "data.max_seconds=2", "data.sample={anger:8,fear:8,happiness:8,neutral:8}"]
SHARED += [f"method.epochs={EPOCHS}", "method.use=[modulation]", "heads=[softmax]"]
METHODS = {
    "stm": f"method.branches.modulation.stages.cnn.batch_size={BATCH}",  # the same CNN behind fixed filters
    "stm_learned": f"method.batch_size={BATCH}",
    "cqt_learned": f"method.batch_size={BATCH}",
}


@torch.no_grad()
def filters(trunk: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Each kind of learned quantity, as (filters, numbers)."""
    for module in trunk.modules():
        if isinstance(module, CochlearFilterbank):
            yield "cochlear centres", module.centres[:, None]
            yield "cochlear bandwidths", module.bandwidths[:, None]
        elif isinstance(module, ConstantQModulation):
            kernels = module.transform.cqt_kernels_real, module.transform.cqt_kernels_imag
            yield "constant-Q kernels", torch.cat(kernels, dim=1).flatten(1)
        elif isinstance(module, GaborModulation):
            yield "Gabor rates", module.rates[:, None]
            yield "Gabor widths", module.width_scale[:, None]


def main() -> None:
    use_one_core()
    source, subset = data_parts(compose(SHARED)["data"])
    table = subset.read(source).table.sort_values("content")
    losses, moves = [], []
    for name, batch_size in METHODS.items():
        method = build_method(compose([f"method={name}", *SHARED, batch_size]))
        features, rows = FeatureStore(table, method.features).training(np.arange(len(table)))
        start = time.process_time()
        trunk = method.fit(features, rows, ["softmax"])["softmax"].trunk
        seconds = time.process_time() - start
        (curve,) = rows.context.curves.values()
        losses.append([f"`{name}`", *(f"{curve[i]:.3f}" for i in (0, EPOCHS // 2 - 1, -1)), f"{seconds:.1f}"])
        for (kind, before), (_, after) in zip(filters(method.trunk), filters(trunk), strict=True):
            change = 100 * (after - before).norm(dim=1) / before.norm(dim=1)
            moves.append([f"`{name}`", kind, f"{change.median():.2f}", f"{change.max():.2f}"])
    text = "\n\n".join(
        [
            f"{len(table)} clips of 4 emotions, {table['seconds'].sum():.0f} s in all; {EPOCHS} epochs "
            f"in batches of {BATCH}; one seed.\nOne core of {processor()}.",
            markdown(
                ["method", "loss, epoch 1", f"epoch {EPOCHS // 2}", f"epoch {EPOCHS}", "CPU seconds"], losses
            ),
            markdown(["method", "learned", "median change, %", "largest, %"], moves),
        ]
    )
    print(text)
    fill("learned.md", "learned", text)


if __name__ == "__main__":
    main()
