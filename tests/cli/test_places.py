"""Where commands write, and arguments in the wrong place."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from made_up import saved
from support import ROOT, SIMPLE, ser_command


def test_compare_replaces_only_its_own_page(trained, tmp_path):
    saved(tmp_path)
    for name in ("labels.csv", "comparison.html"):
        (tmp_path / name).write_text("path,label")
    shutil.copy(trained / "report.html", tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    ser_command("compare", tmp_path).refused("comparison.html", "--no-report")
    for path, content in before.items():
        ser_command("compare", tmp_path, "--report", path).refused(path)
        assert path.read_bytes() == content
    (page := tmp_path / "comparison.html").unlink()
    for metric in ("uar", "f1"):
        ser_command("compare", tmp_path, "--metric", metric).succeeded()
        assert f"Comparison by {metric.upper()}" in page.read_text("utf-8")


@pytest.mark.parametrize("name", [None, "a.pdf", "a.svg"])
def test_plot_replaces_only_its_own_picture(voices, tmp_path, monkeypatch, name):
    from matplotlib.figure import Figure

    monkeypatch.chdir(tmp_path)
    shutil.copy(voices["path"][0], "a.wav")
    command, picture = ["plot", "a.wav", *["-o", name] * bool(name)], tmp_path / (name or "a.png")
    Figure().savefig(picture)
    theirs = picture.read_bytes()
    ser_command(*command).refused(picture.name, "-o")
    assert picture.read_bytes() == theirs
    picture.unlink()
    ser_command(*command, "--end", 0.3).succeeded()
    first = picture.read_bytes()
    ser_command(*command, "--end", 0.5, "--channel", "left").succeeded()
    assert picture.read_bytes() != first


@pytest.mark.parametrize("command", ["predict", "evaluate", "info"])
def test_swapped_arguments_get_the_right_command(trained, voices_folder, tmp_path, command):
    model = shutil.copy(trained / "model.safetensors", tmp_path / "my model.safetensors")
    fix = ser_command(command, voices_folder, model).refused("comes first").err
    assert ser_command(*shlex.split(fix.partition(": ser ")[2])).succeeded().out


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    """Not even root can create a folder below a file."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "file" / "home"))
    for name in ("SER_CACHE", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


def test_an_unwritable_home_names_the_caches_variable(homeless, voices_folder):
    for data in ([], ["data=folder", f"data.root={voices_folder}"]):
        ser_command("train", *SIMPLE, *data).refused("export SER_CACHE=")


def test_wandb_is_quiet_without_a_home(homeless, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB")}
    code = (
        "from pathlib import Path; from ser.reports.dashboard import Dashboard\n"
        "log = Dashboard(); log.start(Path(), 'name', {}); log.finish(failed=False)"
    )
    environment["PYTHONPATH"] = str(ROOT)
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stderr == "" and any(tmp_path.glob("wandb/offline-run-*"))


@pytest.mark.parametrize("has_cache", [False, True])
def test_kernels_run_where_numba_can_write_nowhere(homeless, tmp_path, has_cache):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "own.py").write_text(
        "from ser.kernels.compiling import kernel\nprint(kernel(lambda x: x + 1)(1))"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | ({"SER_CACHE": "cache"} if has_cache else {})
    done = subprocess.run([sys.executable, "own.py"], env=environment, capture_output=True, text=True)
    assert done.stdout == "2\n" and ("SER_CACHE" in done.stderr) != has_cache
    assert any(tmp_path.glob("cache/numba/*/*.nbc")) == has_cache
