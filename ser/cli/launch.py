"""One composed job, run in this process or in processes of its own."""

import os
import traceback
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from omegaconf import DictConfig

from ser.cli import spare_the_collector
from ser.cli.config import short_errors
from ser.cli.sweep import Outcome, Sweep
from ser.cli.unread import refuse_unread
from ser.errors import UserError
from ser.support.forks import end_with
from ser.support.progress import say
from ser.support.settings import Processes, checked

Finished = tuple[Path, dict[str, Any]]  # a run's folder and results


def run_alone(config: DictConfig) -> Finished:
    hydra = HydraConfig.get()
    refuse_unread(config, hydra.overrides.task, hydra.runtime.choices)
    devices, nodes = _size(config)
    return _run(config, None) if devices * nodes == 1 else _run_apart(config, None)


def run_in_sweep(config: DictConfig, sweep: Sweep) -> None:
    """Whatever becomes of the job, the sweep goes on."""
    from ser.cli.placement import speaks_for_job

    if config.launcher.name == "local" and os.getpid() != sweep.process:
        end_with(sweep.process)
    hydra = HydraConfig.get()
    name = " ".join(each for each in hydra.overrides.task if not each.startswith("launcher"))
    reports = speaks_for_job(config.trainer.num_nodes)
    say(f"\nJob {hydra.job.num + 1}: {name}")
    if reports:
        sweep.report(hydra.job.num, Outcome(name))
    try:
        if not sweep.varies_parts:
            refuse_unread(config, hydra.overrides.task, hydra.runtime.choices)
        outcome = Outcome(name, str(_run_apart(config, sweep.name)[0].absolute()), None)
    except UserError as error:
        say(f"error: {error}")
        outcome = Outcome(name, error=str(error))
    except Exception as error:
        say(traceback.format_exc())
        outcome = Outcome(name, error=f"{type(error).__name__}: {error}")
    if reports:
        sweep.report(hydra.job.num, outcome)


def _size(config: DictConfig) -> tuple[int, int]:
    with short_errors():
        devices, nodes = (
            checked(f"trainer.{key}", config.trainer[key], Processes) for key in ("devices", "num_nodes")
        )
    return devices, nodes


def _run_apart(config: DictConfig, sweep: str | None) -> Finished:
    from ser.cli import placement
    from ser.cli.workers import run_apart

    devices, nodes = _size(config)
    work = partial(_run_in_worker, config, sweep, HydraConfig.instance().cfg)
    if devices * nodes > 1:
        if config.launcher.name == "local":
            raise UserError(
                "launcher=local gives each job one device. "
                "For several devices a job, leave the launcher out, or use launcher=slurm."
            )
        return run_apart(work, placement.rank_environments(devices, nodes), keep=False)
    if config.launcher.name == "local" and (gpus := placement.usable_gpus(config.trainer.accelerator)):
        with placement.free_gpu(gpus) as gpu:  # a process that stayed would keep some of its memory
            return run_apart(work, [{"CUDA_VISIBLE_DEVICES": gpu}], keep=False)
    return run_apart(work, [placement.threads_for(1)], keep=config.launcher.name != "slurm")


def _run_in_worker(config: DictConfig, sweep: str | None, hydra: HydraConf | None) -> Finished:
    spare_the_collector()
    setup_globals()
    HydraConfig.instance().cfg = hydra
    with ExitStack() as stack:
        if _size(config) != (1, 1) and os.environ["RANK"] != "0":  # the first rank says it all
            nowhere = stack.enter_context(Path(os.devnull).open("w", encoding="utf-8"))
            stack.enter_context(redirect_stdout(nowhere))
            stack.enter_context(redirect_stderr(nowhere))
        try:
            return _run(config, sweep)
        except SystemExit as stop:  # it would end the sweep, once handed to the parent
            raise UserError(f"It called sys.exit({stop.code!r}).") from None
        except OSError as error:
            raise UserError(str(error)) from None


def _run(config: DictConfig, sweep: str | None) -> Finished:
    from ser.cli.jobs import build_job
    from ser.experiment.runner import run
    from ser.reports.summary import run_summary

    job = build_job(config, Path(HydraConfig.get().runtime.choices["method"]).stem, sweep)
    folder, results = run(job)
    if job.ranks.is_first:
        print(f"\n{run_summary(results)}\nSaved in {folder}", flush=True)
    return folder, results
