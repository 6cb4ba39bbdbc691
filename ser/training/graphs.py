"""CUDA graphs for a small network's step, whose kernels take less time to run than to launch."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.accelerators import CUDAAccelerator
from torch import Tensor

WARM_UP_STEPS = 3  # real ones, in which cuDNN and cuBLAS choose kernels and allocate their workspaces

# A process captures one graph at a time, and all graphs share the default generator's state.
_graph_lock = threading.Lock()
_thread = threading.local()


class Replayed:
    """`step(rows)` from a graph for each size of batch. It must act only by changing tensors in place."""

    def __init__(self, step: Callable[[Tensor], None], generators: Sequence[torch.Generator]) -> None:
        self.step, self.generators = step, generators
        self.steps_taken: Counter[int] = Counter()
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}

    def __call__(self, rows: Tensor) -> None:
        size = len(rows)
        self.steps_taken[size] += 1
        if self.steps_taken[size] <= WARM_UP_STEPS:
            self.step(rows)
            return
        with _graph_lock:
            if size not in self.graphs:
                self.graphs[size] = self._capture(rows.clone())
            graph, captured_rows = self.graphs[size]
            captured_rows.copy_(rows)
            graph.replay()

    def _capture(self, rows: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor]:
        graph = torch.cuda.CUDAGraph()
        for generator in self.generators:
            graph.register_generator_state(generator)
        # Not `torch.cuda.graph`, which waits for the whole device and so for the other folds.
        graph.capture_begin(capture_error_mode="thread_local")
        try:
            self.step(rows)
        finally:
            graph.capture_end()
        return graph, rows


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """Work on this thread's stream, so that folds share the GPU, and can capture while others run."""
    streams = vars(_thread)
    if str(device) not in streams:
        streams[str(device)] = torch.cuda.Stream(device)
    stream, outer = streams[str(device)], torch.cuda.current_stream(device)
    stream.wait_stream(outer)
    with torch.cuda.stream(stream):
        yield
    stream.synchronize()


class SharedGPU(CUDAAccelerator):
    """Lightning frees cuBLAS's workspaces around each fit. This does not: other folds' graphs use them."""

    def setup(self, trainer: Trainer) -> None:
        pass

    def teardown(self) -> None:
        pass
