"""`ser train` and `train.py`: Hydra composes each job, and a failed one costs only itself."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from ser.cli.config import CONF, Catalogue, short_errors
from ser.cli.overrides import literal
from ser.errors import UserError
from ser.evaluation.compare import comparison
from ser.evaluation.summary import run_summary
from ser.progress import say

REAL_CORPUS = "For real speech, run: {command} experiment=berlin_stm"


def train(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("--multirun", "-m", action="store_true")
    flags, overrides = parser.parse_known_args(arguments)
    catalogue = Catalogue(flags.config_dir)
    catalogue.register()
    catalogue.check(
        overrides, flags.multirun or any(each.startswith("experiment=paper/") for each in overrides)
    )
    finished: list[dict[str, Any]] = []
    failed: list[str] = []
    sweep = time.strftime("sweep-%Y%m%d-%H%M%S")
    command = "python train.py" if Path(sys.argv[0]).name == "train.py" else "ser train"

    @hydra.main(str(CONF), "config", version_base="1.3")
    def job(config: DictConfig) -> None:
        own = HydraConfig.get()
        name = " ".join(own.overrides.task)
        if own.mode != RunMode.MULTIRUN:
            results = _run(config, sweep=None)
            if results["data"]["synthetic"]:
                print("\nThese voices are synthetic.", REAL_CORPUS.format(command=command))
            return
        say(f"\nJob {own.job.num + 1}: {name}")
        try:
            finished.append(_run(config, sweep))
        except Exception as error:
            say(f"error: {error}" if isinstance(error, UserError) else traceback.format_exc())
            failed.append(name)

    # Hydra reads `sys.argv`, and hands errors on only when asked for them in full. It also wants all
    # overrides in one stretch.
    options = ["--multirun"] * flags.multirun + ["--config-dir", str(flags.config_dir)] * bool(
        flags.config_dir
    )
    argv = [sys.argv[0], *options, *map(literal, overrides)]
    with patch.object(sys, "argv", argv), patch.dict(os.environ, HYDRA_FULL_ERROR="1"), short_errors():
        job()
    if finished:
        print(f"\n{comparison(finished)}")
    if failed:
        raise UserError(
            "\n  ".join([f"{len(failed)} of {len(failed) + len(finished)} jobs failed:", *failed])
        )
    return 0


def _run(config: DictConfig, sweep: str | None) -> dict[str, Any]:
    from ser.cli.jobs import build_job
    from ser.experiment import run

    method_name = Path(HydraConfig.get().runtime.choices["method"]).stem
    folder, results = run(build_job(config, method_name, sweep))
    print(f"\n{run_summary(results)}\nSaved in {folder}", flush=True)
    return results
