"""W&B, read back from its offline files. The only server here is the tests' own, which never answers."""

import json
import re
import select
import socket
import struct
import threading
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb
import yaml
from encoders import tiny_encoder_overrides
from made_up import made_up_run
from support import ROOT, SIMPLE, annotated, results_of, ser_command, train_on
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from ser.cli.config import compose
from ser.reports import dashboard, uploads
from ser.reports.dashboard import Dashboard
from ser.reports.workspace import views

BLOCK, HEADER = 32_768, 7  # of LevelDB's log format


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    """Stands for W&B and for a proxy to everything else, so any connection at all arrives here."""
    wandb.teardown()
    with socket.create_server(("127.0.0.1", 0)) as listener, pytest.MonkeyPatch.context() as patch:
        for name in ("WANDB_BASE_URL", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
            patch.setenv(name, f"http://127.0.0.1:{listener.getsockname()[1]}")
        for name in (
            "WANDB_API_KEY",
            "WANDB_IDENTITY_TOKEN_FILE",
            "WANDB_MODE",
            "WANDB_DATA_DIR",
            "NO_PROXY",
            "no_proxy",
        ):
            patch.delenv(name, raising=False)
        patch.setenv("NETRC", str(tmp_path_factory.mktemp("netrc") / "none"))
        yield listener
        wandb.teardown()


@pytest.fixture
def own_environment(monkeypatch):
    """W&B reads the environment once."""
    wandb.teardown()
    yield monkeypatch
    wandb.teardown()


def connections(listener):
    """How many arrived since the last call."""
    count = 0
    while select.select([listener], [], [], 0)[0]:
        listener.accept()[0].close()
        count += 1
    return count


def records(path):
    content, at, pending = path.read_bytes(), HEADER, b""
    while at + HEADER <= len(content):
        if BLOCK - at % BLOCK < HEADER:
            at += BLOCK - at % BLOCK
            continue
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending += content[at + HEADER : (at := at + HEADER + length)]
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pending)
            pending = b""


def logged(folder):
    """The one W&B run in a job's folder."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    found = defaultdict(list)
    for record in records(path):
        kind = record.WhichOneof("record_type")
        found[kind].append(getattr(record, kind))

    def values(items):
        return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}

    (run,), (end,) = found["run"], found["exit"]
    history = [values(row.item) for row in found["history"]]
    return SimpleNamespace(
        run=run,
        config=values(item for config in (run.config, *found["config"]) for item in config.update),
        history=history,
        last={key: value for row in history for key, value in row.items()},
        artifacts=found["artifact"],
        exit_code=end.exit_code,
        files=path.parent / "files",
    )


def test_a_sweep_logs_a_run_for_each_job_with_every_folds_curve(tmp_path, server):
    connections(server)
    sweep = ["-m", *SIMPLE, "logger=offline", "heads=[mlp]", "head.mlp.epochs=3", "data.takes=2", "seed=0,1"]
    assert "W&B" not in ser_command("train", *sweep, f"output_dir={tmp_path}").succeeded().err
    jobs = [(results_of(path.parent), logged(path.parent)) for path in tmp_path.glob("*/results.json")]
    assert len({log.run.run_id for _, log in jobs}) == 2 and connections(server) == 0
    assert len(groups := {log.run.run_group for _, log in jobs}) == 1 and "" not in groups
    for results, log in jobs:
        scores = results["heads"]["mlp"]
        assert log.config["settings"] == results["settings"] and log.config["run"]["id"] == results["id"]
        for fold in scores["folds"]:
            assert [row["epoch"] for row in log.history if f"loss/mlp/fold_{fold}" in row] == [1, 2, 3]
        assert log.last["uar"] == log.last["mlp/uar"] == scores["uar"] and log.exit_code == 0
        assert log.last["protocol"] == results["protocol"]["description"]
        (classes,) = log.files.glob("media/table/classes_*")
        recalls = [row[3] for row in json.loads(classes.read_text())["data"]]
        assert recalls == [figures["recall"] for figures in scores["classes"].values()]
        assert "Confusion matrix" in next(log.files.glob("media/html/*")).read_text("utf-8")
        assert {artifact.type for artifact in log.artifacts} == {"run_table"}
    assert not list(tmp_path.rglob("*.wav"))


def test_ratings_and_a_fine_tunings_curves_are_logged(voices, tmp_path):
    split = voices["speaker"].map({"voice2": "dev", "voice3": "test"}).fillna("train")
    table = annotated(voices).rename(columns={"valence": "خوشی/x"}).assign(split=split)
    method = ["method=finetune", "method.epochs=3", *tiny_encoder_overrides(tmp_path / "encoder")]
    settings = ["trainer=cpu", "data.ratings=[arousal,خوشی/x]", "breakdown=[label]", "logger.audio=true"]
    assert "W&B" not in train_on(table, tmp_path / "run", *method, *settings).succeeded().err
    log, scores = logged(tmp_path / "run"), results_of(tmp_path / "run")["heads"]["output"]
    for key in ("loss/finetune/fold_test", "dev/finetune/fold_test"):
        assert [row["epoch"] for row in log.history if key in row] == [1, 2, 3]
    assert (log.last["ccc"], log.last["rmse/arousal"]) == (
        scores["ccc"],
        scores["ratings"]["arousal"]["rmse"],
    )
    assert {"ratings", "breakdown", "scatter/arousal_table", "mistakes_audio"} <= log.last.keys()
    bars, tables, _ = (section.panels for section in views("team", "ser")[2].sections)
    assert {*(panel.metrics[0] for panel in bars), *(panel.table_name for panel in tables)} <= log.last.keys()


def test_the_model_and_audio_go_when_asked(voices, tmp_path, server):
    connections(server)
    table = voices.assign(label=voices["label"].mask(voices.index % 9 == 0, "خشم"))
    train_on(
        table, tmp_path / "run", *SIMPLE, "logger=offline", "logger.model=true", "logger.audio=true"
    ).succeeded()
    log = logged(tmp_path / "run")
    (model,) = (artifact for artifact in log.artifacts if artifact.type == "model")
    staged = Path(model.manifest.contents[0].local_path)
    assert staged.is_relative_to(tmp_path / "run")
    assert staged.read_bytes() == (tmp_path / "run" / "model.safetensors").read_bytes()
    (mistakes,) = log.files.glob("media/table/mistakes_*")
    assert len(list(log.files.rglob("*.wav"))) == len(json.loads(mistakes.read_text())["data"]) > 0
    assert connections(server) == 0


def test_the_agents_command_line_runs(own_environment, tmp_path):
    """Without a key, as here, `logger=online` says so and logs offline."""
    sweep = yaml.safe_load((ROOT / "conf" / "wandb_sweep.yaml").read_text())
    assert (
        sweep["command"][:3] == ["${env}", "${interpreter}", "${program}"]
        and (ROOT / sweep["program"]).exists()
    )

    def command(point):
        chosen = {name: {"value": value} for name, value in point.items()}
        (tmp_path / "point.yaml").write_text(yaml.safe_dump({"wandb_version": 1} | chosen))
        macros = {
            f"${{{name}}}": words for name, words in create_sweep_command_args({"args": chosen}).items()
        }
        return [word for part in sweep["command"][3:] for word in macros.get(part, [part])]

    grid = {name: each.get("values") or [each["value"]] for name, each in sweep["parameters"].items()}
    for at in range(max(map(len, grid.values()))):
        point = {name: values[at % len(values)] for name, values in grid.items()}
        assert compose(command(point))["logger"]["mode"] == "online"
    for name, value in {
        "SWEEP_ID": "sweep1",
        "RUN_ID": "job1",
        "SWEEP_PARAM_PATH": tmp_path / "point.yaml",
    }.items():
        own_environment.setenv(f"WANDB_{name}", str(value))
    point = {"data": "demo", "data.takes": 2, "method": "mfcc_statistics", "heads": ["gamma"], "seed": 2}
    outcome = ser_command("train", *command(point), f"output_dir={tmp_path / 'run'}").succeeded()
    assert "no API key" in outcome.err and "wandb sync" in outcome.err
    log, results = logged(tmp_path / "run"), results_of(tmp_path / "run")
    assert (log.run.sweep_id, log.run.run_id, log.config["method"]) == ("sweep1", "job1", "mfcc_statistics")
    assert log.last[sweep["metric"]["name"]] == results["heads"]["gamma"]["uar"] and results["seed"] == 2


def test_a_server_that_never_answers_leaves_an_offline_run(own_environment, tmp_path, server, capsys):
    own_environment.setenv("WANDB_API_KEY", "0" * 40)
    board = Dashboard("online", timeout=0.5)
    board.start(tmp_path, "job", {})
    board.log_curves("1", {"net": [0.5]})
    board.finish(failed=True)
    assert connections(server) > 0 and "logged offline" in capsys.readouterr().err
    assert logged(tmp_path).last["loss/net/fold_1"] == 0.5 and logged(tmp_path).exit_code == 1


def test_a_failure_costs_no_result_and_still_ends_the_run(voices, tmp_path, monkeypatch):
    monkeypatch.delattr(uploads, "media")
    outcome = train_on(voices, tmp_path / "run", *SIMPLE, "logger=offline").succeeded()
    assert outcome.err.count("W&B failed") == 1
    assert logged(tmp_path / "run").last["uar"] == results_of(tmp_path / "run")["heads"]["gamma"]["uar"]


def test_a_call_that_hangs_is_left_behind(tmp_path, monkeypatch, capsys):
    released = threading.Event()
    monkeypatch.setattr(dashboard, "GRACE_SECONDS", 0)
    monkeypatch.setattr(wandb, "init", lambda **_: released.wait())
    board = Dashboard(timeout=0.1)
    board.start(tmp_path, "job", {})
    board.log_curves("1", {"net": [0.5]})
    board.finish(failed=False)
    released.set()
    assert capsys.readouterr().err.count("did not answer") == 1


def test_the_dashboard_shows_what_is_logged(tmp_path, server):
    (tmp_path / "report.html").write_text("report")
    board = Dashboard()
    board.start(tmp_path, "job", {})
    board.log_curves("1", {"net": [0.5]})
    board.log_results(made_up_run(), tmp_path / "model.safetensors")
    board.finish(failed=False)
    log = logged(tmp_path)
    training, *results = views("team", "ser")
    (losses,) = training.sections[0].panels
    assert losses.x in log.last and any(re.search(losses.metric_regex, key) for key in log.last)
    for view, shares in zip(results[::2], (False, True), strict=True):
        scores, charts, tables, (report,) = (section.panels for section in view.sections)
        keys = [panel.metrics[0] for panel in scores] + [panel.table_name for panel in tables]
        assert {*keys, *report.media_keys} - {"breakdown"} <= log.last.keys()
        for chart in charts:
            (table,) = log.files.glob(f"media/table/{chart.query['summaryTable']['tableKey']}_*")
            assert set(chart.chart_fields.values()) <= set(json.loads(table.read_text())["columns"])
        (sent,) = view._to_model().spec.section.run_sets  # what `save` would send
        assert {key.name.removeprefix("run.value.") for key in sent.grouping} < log.config["run"].keys()
        kept, target = sent.filters["filters"]
        assert log.last[target["key"]["name"]] != target["value"] and target["op"] == "!="
        assert kept["value"] is shares and log.last[kept["key"]["name"]] is False
    assert "Charts: 4 panels" in ser_command("dashboard", "team", "--dry-run").succeeded().out
    ser_command("dashboard", "team").refused("wandb login")
    assert connections(server) == 0
