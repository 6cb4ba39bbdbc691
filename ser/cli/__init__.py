"""The `ser` command. Each subcommand imports what it needs, so that the others start fast."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ser import __version__
from ser.errors import UserError

DATA_HELP = "a folder of label folders or a manifest; or settings as for train, such as data=berlin"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ser", description="Train, compare and apply speech emotion recognisers."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str, takes_model: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(module=module)
        if takes_model:
            sub.add_argument("model", type=Path, help="a run's model.safetensors")
        return sub

    command("train", "train", "cross-validate a method and save a model; see ser train --help")
    predict = command("predict", "apply", "label recordings, as CSV on standard output", takes_model=True)
    predict.add_argument("audio", nargs="+", help="files or folders")
    predict.add_argument("--timeline", action="store_true", help="a row for each window of a recording")
    predict.add_argument("--window", type=float, default=3.0, metavar="SECONDS", help="default: 3")
    predict.add_argument("--hop", type=float, metavar="SECONDS", help="between windows; default: the window")
    predict.add_argument("--channel", type=int, help="one channel, from 0; default: their mean")
    evaluate = command("evaluate", "data", "score a saved model on labelled clips", takes_model=True)
    evaluate.add_argument("data", nargs="+", help=DATA_HELP)
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    for sub in (predict, evaluate):
        sub.add_argument(
            "--allow", action="append", default=[], metavar="CLASS", help="a class of your own to load"
        )
        sub.add_argument("--device", default="cpu", choices=("cpu", "gpu", "auto"), help="default: cpu")
    command("info", "apply", "show a model's labels, method, training data and score", takes_model=True)
    command("check", "data", "look for faults in clips before training").add_argument(
        "data", nargs="+", help=DATA_HELP
    )
    command("fetch", "data", "download corpora into SER_DATA").add_argument("corpus", nargs="+")
    compare = command("compare", "runs", "many runs in one table")
    compare.add_argument("runs", nargs="+", type=Path, help="folders that hold runs")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status. A user's mistake is one message, without a traceback."""
    argv = list(sys.argv[1:] if argv is None else argv)
    try:
        if argv[:1] == ["train"]:  # Hydra parses these itself
            return import_module("ser.cli.train").train(argv[1:])
        arguments = _parser().parse_args(argv)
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
