"""What a GPU runs: on a GPU, and as far as a CPU can check it."""

import json
import os
import subprocess
import sys

import pytest
import torch
from on_pretend_device import attempt
from support import ROOT
from torch.testing import assert_close

from ser.cli.config import Catalogue
from ser.errors import UserError
from ser.features import AuditorySpectrogram, Entropies, SpectroTemporalModulation, batches
from ser.support import devices

METHODS = sorted(Catalogue().files("method"))
METHODS += ["finetune+ratings-dev", "best_fused+ratings", "best_fused+votes", "stm+ratings", "stm+votes-dev"]
METHODS += ["hybrid+ratings-heads", "hybrid+votes-heads"]
INTERPRETED = """
import torch
from ser.features import AuditorySpectrogram, SpectroTemporalModulation, batches

batches.TRITON_DEVICES, batches.TRIAL_SAMPLES = ("cpu",), 100
waves, lengths = torch.randn(3, 200, generator=torch.manual_seed(0)).cumsum(1), torch.tensor([200, 37, 2])
waves[1, 37:] = torch.nan
waves[0, 50:150] = 0.5
for feature in AuditorySpectrogram(75, 7000, 33), SpectroTemporalModulation(channels=5):
    expected = feature.definition(waves.double(), lengths).float()
    feature.fused = None
    actual = feature(waves, lengths)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5 * expected.max().item())
"""


@pytest.mark.parametrize(
    ("kernel", "cause"), [(lambda good: 1.01 * good, "does not match"), (int, "it failed")]
)
def test_a_kernel_that_is_wrong_on_this_device_is_named_once_and_not_used(kernel, cause, monkeypatch, capsys):
    monkeypatch.setattr(batches, "TRITON_DEVICES", ("cpu",))
    feature, waves = (
        SpectroTemporalModulation(channels=3),
        torch.randn(1, 900, generator=torch.manual_seed(0)),
    )
    feature.fused_on_gpu = lambda *given: kernel(feature.definition(*given))
    assert torch.equal(feature(waves), feature.fused(waves)) and torch.equal(feature(waves), feature(waves))
    assert capsys.readouterr().err.count(cause) == 1


def test_kernels_equal_the_modules_in_tritons_interpreter():
    pytest.importorskip("triton")
    subprocess.run(
        [sys.executable, "-c", INTERPRETED], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True
    )


def test_kernels_compile_for_an_h100(monkeypatch, tmp_path):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from ser.kernels.gpu import cochlea

    def assembly(kernel, types, constants, warps):
        signature = dict(zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True))
        source = triton.compiler.ASTSource(kernel, signature, constants)
        return triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps}).asm["ptx"]

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = "*fp32 *i64 *fp32 *fp32 i32 i32 fp32 fp32 fp32"
    loop = assembly(cochlea._run_group, types, {"hop": 16, "warp": cochlea.WARP}, 1)
    assert "shfl" in loop and "bar." not in loop and "f64" not in loop


def in_pretend_process(*arguments):
    places = os.environ | {"PYTHONPATH": f"{ROOT / 'tests'}{os.pathsep}{ROOT}"}
    return subprocess.run([sys.executable, *map(str, arguments)], env=places, capture_output=True, text=True)


@pytest.fixture(scope="module")
def on_pretend_device(tmp_path_factory):
    done = in_pretend_process("-m", "on_pretend_device", tmp_path_factory.mktemp("pretend"), *METHODS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_saves_and_predicts_on_a_second_device(on_pretend_device, method):
    assert isinstance(difference := on_pretend_device[method], float), difference
    assert difference < 0.05


@pytest.mark.gpu
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_saves_and_predicts_on_a_gpu(tmp_path, method):
    assert attempt(tmp_path, method) < 0.05


def test_the_second_device_refuses_mixed_devices():
    code = "import torch, pretend_device; torch.ones(2, device=pretend_device.install()) + torch.ones(2)"
    assert "on the same device" in in_pretend_process("-c", code).stderr


def test_a_gpu_that_torch_cannot_use_gets_one_line_with_the_fix(tmp_path, monkeypatch, capsys):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'Tesla V100, 535.10'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert devices.choose_device("auto").type == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert "Tesla V100 with driver 535.10" in line and "pytorch.org" in line

    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nmore")

    for name, answer in {"is_available": True, "current_device": 0, "get_device_name": "Tesla V100"}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(UserError, match=r"^torch \S+ has no code for the Tesla V100.*older CUDA.*$"):
        devices.choose_device("gpu")


@pytest.mark.gpu
@pytest.mark.parametrize("feature", [AuditorySpectrogram, SpectroTemporalModulation, Entropies])
def test_features_on_a_gpu_equal_the_cpus(feature, capsys):
    waves, lengths = torch.randn(3, 200_000, generator=torch.manual_seed(0)), [200_000, 30_001, 5]
    expected = feature()(waves, lengths)
    actual = feature().cuda()(waves.cuda(), lengths).cpu()
    assert_close(actual, expected, rtol=1e-4, atol=1e-5 * expected.max().item())
    assert "Triton" not in capsys.readouterr().err
