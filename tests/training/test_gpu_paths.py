"""The GPU's own kernels and graphs: on a GPU, and as far as a CPU can check them."""

import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from ser.features import AuditorySpectrogram, Entropies, SpectroTemporalModulation
from ser.parts import TrainingRows
from ser.stages import fused_cnn
from ser.stages.cnn import CNN
from ser.support import devices
from ser.support.threads import side_by_side
from ser.training import graphs, trainer

INTERPRETED = """
import torch
from ser.features import AuditorySpectrogram, Entropies, SpectroTemporalModulation, batches

batches.uses_gpu_kernels = lambda device: True
waves, lengths = torch.randn(3, 200, generator=torch.manual_seed(0)).cumsum(1), torch.tensor([200, 37, 2])
waves[1, 37:] = torch.nan
waves[0, 50:150] = 0.5
for feature in AuditorySpectrogram(75, 7000, 33), SpectroTemporalModulation(channels=5), Entropies():
    expected = feature.definition(waves.double(), lengths).float()
    feature.definition = feature.fused = None
    actual = feature(waves, lengths)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5 * expected.max().item())
"""


def test_kernels_are_used_only_when_asked_for(monkeypatch):
    monkeypatch.delenv("SER_GPU_KERNELS", raising=False)
    assert not devices.uses_gpu_kernels(torch.device("cuda"))
    monkeypatch.setenv("SER_GPU_KERNELS", "1")
    assert devices.uses_gpu_kernels(torch.device("cuda")) and not devices.uses_gpu_kernels(
        torch.device("cpu")
    )


def test_kernels_equal_the_modules_in_tritons_interpreter():
    pytest.importorskip("triton")
    subprocess.run(
        [sys.executable, "-c", INTERPRETED], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


def test_kernels_compile_for_an_h100(monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from ser.kernels.gpu import cochlea, entropy

    def assembly(kernel, types, constants, warps):
        signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
        source = triton.compiler.ASTSource(kernel, signature, constants)
        return triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps}).asm["ptx"]

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = "*fp32 *i64 *fp32 *fp32 i32 i32 fp32 fp32 fp32"
    loop = assembly(cochlea._run_group, types, {"hop": 16, "warp": cochlea.WARP}, 1)
    assert "shfl" in loop and "bar." not in loop and "f64" not in loop
    blocks = {"queries": entropy.QUERIES, "candidates": entropy.CANDIDATES}
    assert "setp.lt.u32" in assembly(entropy._count_block, "*i32 " * 5 + "*i64 i32", blocks, 4)


class RecordedGraph(TorchDispatchMode):
    """Acts as a CUDA graph does: capturing changes nothing, and a replay uses the same memory."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.undo, self.states = [], [], []

    def register_generator_state(self, generator):
        self.states.append((generator, generator.get_state()))

    def capture_begin(self, capture_error_mode):
        self.__enter__()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        assert operation != torch.ops.aten._local_scalar_dense.default, "a graph cannot wait for a value"
        tensors = [each for each in torch.utils._pytree.tree_leaves(arguments) if torch.is_tensor(each)]
        self.undo += [(each.data, each.detach().clone()) for each in tensors if each.is_contiguous()]
        self.calls.append((operation, arguments, options or {}, operation(*arguments, **(options or {}))))
        return self.calls[-1][3]

    def capture_end(self):
        self.__exit__(None, None, None)
        for tensor, before in reversed(self.undo):
            tensor.copy_(before)
        for generator, state in self.states:
            generator.set_state(state)

    @torch.no_grad()
    def replay(self):
        RecordedGraph.replays += 1
        for operation, arguments, options, outputs in self.calls:
            leaves = map(torch.utils._pytree.tree_leaves, (outputs, operation(*arguments, **options)))
            for old, new in zip(*leaves, strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


def fit_cnn(device="cpu", seed=0):
    labels = torch.arange(43) % 3  # batches of two sizes
    inputs = torch.randn(43, 12, 8, generator=torch.Generator().manual_seed(0)) + labels[:, None, None]
    rows = TrainingRows(labels.to(device), ("a", "b", "c"), seed=seed, trainer={"gradient_clip_val": 5})
    CNN(filters=8, epochs=6).fit(inputs.to(device), rows)
    return rows.curves["cnn"]


def test_a_replayed_step_trains_as_a_plain_one(monkeypatch):
    monkeypatch.setattr(fused_cnn, "suits", lambda *_: False)
    plain = fit_cnn()
    monkeypatch.setattr(trainer, "uses_gpu_kernels", lambda device: True)
    monkeypatch.setattr(trainer, "SharedGPU", lambda: "cpu")
    monkeypatch.setattr(trainer, "own_stream", torch.device)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    assert fit_cnn() == pytest.approx(plain, rel=1e-4)
    assert RecordedGraph.replays == 2 * (6 - graphs.WARM_UP_STEPS)


@pytest.mark.gpu
@pytest.mark.parametrize("feature", [AuditorySpectrogram, SpectroTemporalModulation, Entropies])
def test_kernels_on_a_gpu_equal_the_cpus(feature, monkeypatch):
    monkeypatch.setenv("SER_GPU_KERNELS", "1")
    waves, lengths = torch.randn(3, 200_000, generator=torch.manual_seed(0)), [200_000, 30_001, 5]
    expected = feature()(waves, lengths)
    actual = feature().cuda()(waves.cuda(), lengths).cpu()
    assert_close(actual, expected, rtol=1e-4, atol=1e-5 * expected.max().item())


@pytest.mark.gpu
def test_graphed_folds_side_by_side_train_as_plain_ones(monkeypatch):
    monkeypatch.delenv("SER_GPU_KERNELS", raising=False)
    plain = [fit_cnn("cuda", seed) for seed in range(8)]
    monkeypatch.setenv("SER_GPU_KERNELS", "1")
    for graphed, expected in zip(
        side_by_side(lambda seed: fit_cnn("cuda", seed), range(8)), plain, strict=True
    ):
        assert graphed == pytest.approx(expected, rel=0.02)
