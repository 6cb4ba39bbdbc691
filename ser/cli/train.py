"""`ser train` and `train.py`: Hydra composes each job, and a failed one costs only itself."""

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from ser.cli.config import CONF, Catalogue, short_errors
from ser.cli.launch import run_alone, run_in_sweep
from ser.cli.overrides import literal
from ser.cli.sweep import Outcome, Sweep
from ser.cli.train_help import train_help
from ser.errors import UserError
from ser.support.environment import variables

REAL_CORPUS = "For real speech, run: {command} experiment=berlin_stm"
SWEEPS_ITSELF = ("experiment=paper/", "launcher=local", "launcher=slurm")
# The jobs of such a sweep have different parts, so a setting may be meant for only some of them.
VARIES_PARTS = re.compile(
    r"experiment=paper/|(experiment|method|test_distortion)=.*[,(]|[\w.]*(heads|augment|use)=(\[.*\]|\w+),"
)


def train(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", type=Path)
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--help", "-h", action="store_true")
    flags, overrides = parser.parse_known_args(arguments)
    catalogue = Catalogue(flags.config_dir)
    if flags.help:
        print(train_help(catalogue))
        return 0
    if flags.multirun and {"--cfg", "-c", "--info", "-i", "--run", "-r"}.intersection(overrides):
        raise UserError("That option is for a single job. Leave out -m, and give each setting one value.")
    catalogue.register(overrides)
    is_sweep = flags.multirun or any(each.startswith(SWEEPS_ITSELF) for each in overrides)
    catalogue.check(overrides, is_sweep)
    sweep, faults = Sweep(varies_parts=any(map(VARIES_PARTS.match, overrides))), list[str]()
    OmegaConf.register_new_resolver("sweep_folder", sweep.begin, replace=True)
    command = "python train.py" if Path(sys.argv[0]).name == "train.py" else "ser train"

    @hydra.main(str(CONF), "config", version_base="1.3")
    def job(config: DictConfig) -> None:
        if HydraConfig.get().mode == RunMode.MULTIRUN:
            run_in_sweep(config, sweep)
            return
        try:
            _, results = run_alone(config)
            if results["data"]["synthetic"] and "heads" in results:  # only the first rank has scores
                print("\nThese voices are synthetic.", REAL_CORPUS.format(command=command))
        except UserError as error:  # Hydra would add a line of its own
            faults.append(str(error))

    # Hydra reads `sys.argv`, and hands errors on only when asked for them in full. It also wants all
    # overrides in one stretch. A job on another node must find the modules that this process finds.
    options = ["--multirun"] if flags.multirun else []
    if flags.config_dir:
        options += ["--config-dir", str(flags.config_dir)]
    with short_errors():
        overrides = catalogue.with_first_choices(overrides) if is_sweep else overrides
    argv = [sys.argv[0], *options, *(literal(override, is_sweep) for override in overrides)]
    typed, sys.argv = sys.argv, argv
    try:
        with (
            variables(HYDRA_FULL_ERROR="1", PYTHONPATH=os.pathsep.join(sys.path)),
            short_errors(),
            _unchecked_help(),
        ):
            job()
    except UserError as error:
        faults.append(str(error))
    finally:
        sys.argv, outcomes = typed, sweep.end()
    _summarise(outcomes, faults)
    return 0


@contextmanager
def _unchecked_help() -> Iterator[None]:
    """From Python 3.14, argparse refuses the lazy help text of one of Hydra's options."""
    parser: Any = argparse.ArgumentParser
    parser._check_help = lambda *_: None
    try:
        yield
    finally:
        del parser._check_help  # which leaves its base's


def _summarise(outcomes: list[Outcome], faults: list[str]) -> None:
    """`faults` are the errors that belong to no job of a sweep."""
    if folders := [Path(outcome.folder) for outcome in outcomes if outcome.folder]:
        from ser.evaluation.results import RESULTS, read_results
        from ser.reports.compare import comparison

        print(f"\n{comparison([read_results(folder / RESULTS) for folder in folders])}")
    if failed := [outcome for outcome in outcomes if outcome.error is not None]:
        reasons = [(each.name, str(each.error).partition("\n")[0]) for each in failed]
        listed = [f"  {name}\n    {reason}" for name, reason in reasons]
        faults = [f"{len(failed)} of {len(outcomes)} jobs failed:", *listed, *faults]
    if faults:
        raise UserError("\n".join(faults))
