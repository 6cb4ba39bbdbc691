"""The `ser` command. Each subcommand imports what it needs, so that the others start fast."""

import argparse
import gc
import io
import os
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path

from ser import WINDOW_SECONDS, __version__
from ser.audio.live import LiveStream
from ser.errors import UserError
from ser.inference.ready import model_path
from ser.support.exiting import run_and_leave
from ser.support.files import user_path

CHANNEL_HELP = "left, right or a number from 0; default: all, mixed"
DATA_HELP = "a folder of label folders or a manifest; or settings as for train, such as data=berlin"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ser", description="Train, compare and apply speech emotion recognisers."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(
        name: str, module: str, summary: str, takes_model: bool = False
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(module=module)
        if takes_model:
            sub.add_argument("model", help="ready, ready-small, a run's folder, or a model file")
        return sub

    add_command("train", "train", "cross-validate a method and save a model; see ser train --help")
    predict = add_command("predict", "predict", "label or rate recordings, as CSV", takes_model=True)
    embed = add_command(
        "embed", "predict", "write the vector that a model's head sees of each clip", takes_model=True
    )
    for sub, kinds in ((predict, ".csv"), (embed, ".parquet or .csv")):
        sub.add_argument(
            "-o", "--output", type=user_path, metavar="FILE", help=f"{kinds}; default: print CSV"
        )
        _recording_options(sub)
    evaluate = add_command("evaluate", "evaluate", "score a saved model on labelled clips", takes_model=True)
    evaluate.add_argument("data", nargs="+", help=DATA_HELP)
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    export = add_command("export", "export", "write a model as one ONNX file", takes_model=True)
    export.add_argument("output", metavar="FILE", help="such as model.onnx")
    for sub in (predict, evaluate, export):
        sub.add_argument("--labels", action="append", metavar="A,B", help="choose among these labels alone")
    for sub in (predict, embed, evaluate, export):
        sub.add_argument(
            "--allow", action="append", default=[], metavar="CLASS", help="a class of your own to load"
        )
    for sub in (predict, embed, evaluate):
        sub.add_argument("--any-sound", action="store_true", help="label sound that holds no speech too")
        sub.add_argument("--device", default="cpu", choices=("cpu", "gpu", "auto"), help="default: cpu")
    add_command("info", "info", "show a model's labels, method, training data and score", takes_model=True)
    check = add_command("check", "data", "look for faults in clips before training")
    check.add_argument("data", nargs="+", help=DATA_HELP)
    fetch = add_command("fetch", "fetch", "download corpora and encoders, to work offline afterwards")
    fetch.add_argument(
        "names", nargs="+", metavar="NAME", help="a corpus, a method, a model, or an encoder's owner/name"
    )
    _compare_options(add_command("compare", "runs", "many runs in one table and one report"))
    _plot_options(add_command("plot", "plot", "draw a recording's auditory spectrogram and modulation map"))
    dashboard = add_command("dashboard", "dashboard", "create a project's dashboard in W&B")
    dashboard.add_argument("entity", help="your W&B user or team")
    dashboard.add_argument("--project", default="ser", help="as logger.project; default: ser")
    dashboard.add_argument("--dry-run", action="store_true", help="check and list it, without W&B's service")
    return parser


def _recording_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("audio", nargs="+", help="files, folders, a manifest of segments, or - for standard input")
    add("--utterances", action="store_true", help="a row for each utterance of each channel")
    add("--timeline", action="store_true", help="a row for each window of a recording")
    add("--window", type=float, default=WINDOW_SECONDS, metavar="SECONDS", help="default: %(default)g")
    add("--hop", type=float, metavar="SECONDS", help="between windows; default: the window")
    add("--channel", help=CHANNEL_HELP)


def _compare_options(compare: argparse.ArgumentParser) -> None:
    add = compare.add_argument
    add("runs", nargs="+", type=Path, help="folders that hold runs, or another tool's predictions as CSV")
    metrics = ("uar", "accuracy", "f1", "ccc", "pearson")
    add("--metric", choices=metrics, help="to rank and test by; default: uar, or ccc for ratings")
    add("--format", default="terminal", choices=("terminal", "csv", "markdown", "latex"))
    add("--primary", action="store_true", help="only each run's primary head")
    add("--baseline", metavar="NAME", help="test each row against this method, or 'method head', alone")
    report = compare.add_mutually_exclusive_group().add_argument
    report("--report", type=Path, metavar="FILE", help="default: comparison.html in the first folder")
    report("--no-report", action="store_true")


def _plot_options(plot: argparse.ArgumentParser) -> None:
    add = plot.add_argument
    add("audio", type=Path, help="a recording")
    add("-o", "--output", type=Path, metavar="FILE", help=".png, .pdf or .svg; default: <its name>.png, here")
    add("--low", type=float, default=75.0, metavar="HZ", help="the lowest channel; default: 75, as stm_wide")
    add("--high", type=float, default=7000.0, metavar="HZ", help="the highest; default: 7000")
    add("--start", type=float, metavar="SECONDS")
    add("--end", type=float, metavar="SECONDS")
    add("--channel", help=CHANNEL_HELP)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _parser()
    arguments, others = parser.parse_known_args(argv)
    if "model" in arguments and not _is_model(arguments.model):
        later = [*getattr(arguments, "audio", []), *getattr(arguments, "data", []), *others]
        if model := next(filter(_is_model, later), None):
            rest = [word for word in argv[1:] if word != model and arguments.command != "info"]
            raise UserError(f"The model comes first: {shlex.join(['ser', argv[0], model, *rest])}")
    if arguments.module == "predict" and not any(word.startswith("-") for word in others):
        arguments.audio += others  # files after an option
    elif others:
        parser.parse_args(argv)  # which refuses them
    if arguments.module == "predict":
        arguments.stream = _live_input(arguments)
    return arguments


def _live_input(arguments: argparse.Namespace) -> LiveStream | None:
    """Made before torch is imported, so that no sound is lost meanwhile."""
    if "-" not in arguments.audio:
        return None
    if sys.stdin.isatty() or arguments.audio.count("-") > 1:
        raise UserError(
            "- stands once for a pipe, as in: ffmpeg -i INPUT -f wav - | ser predict MODEL - --utterances"
        )
    is_live = (arguments.utterances or arguments.timeline) and not sys.stdin.seekable()
    return LiveStream(sys.stdin.fileno()) if is_live else None


def _is_model(name: str) -> bool:
    return model_path(name).suffix == ".safetensors"


def spare_the_collector() -> None:
    """Or Python searches the libraries' million objects for garbage, for a second."""
    gc.set_threshold(100_000)


def command(argv: Sequence[str] | None = None) -> int:
    """`main`, for a process that does nothing else."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # on a busy machine, spinning threads starve the rest
    return run_and_leave(partial(main, argv))


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. A user's mistake is one message, without a traceback."""
    argv = list(sys.argv[1:] if argv is None else argv)
    spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label in a script that the terminal lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if argv[:1] == ["train"]:  # Hydra parses these itself
            return import_module("ser.cli.train").train(argv[1:])
        arguments = _parse(argv)
        return getattr(import_module(f"ser.cli.{arguments.module}"), arguments.command)(arguments)
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
