"""One W&B run for each job. Its failure never costs a result, and it is sent no audio unless asked."""

import logging
import os
import shlex
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ser.evaluation.results import REPORT
from ser.support.environment import variables
from ser.support.progress import say
from ser.support.settings import Configured, Positive

if TYPE_CHECKING:
    from ser.reports.finished import FinishedRun

GRACE_SECONDS = 30  # past `timeout`, before a call that ignores it is left behind


class Dashboard(Configured):
    def __init__(
        self,
        mode: Literal["offline", "online", "disabled"] = "offline",
        project: str = "ser",
        entity: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
        model: bool = False,
        audio: bool = False,
        timeout: Positive = 30.0,
    ) -> None:
        self.run: Any = None
        self.failed = False
        self.logged: dict[str, int] = {}  # each curve's epochs so far

    def start(self, folder: Path, name: str, config: Mapping[str, Any]) -> None:
        """An online run that cannot start is kept offline, to be synced later."""
        self.folder = folder
        with self._in_folder("WANDB_CACHE_DIR"):  # if it cannot write its own log, it prints it
            self._start(self.settings["mode"], name, config)

    def _start(self, mode: str, name: str, config: Mapping[str, Any]) -> None:
        if mode == "online":
            runs = f"{shlex.quote(str(self.folder / 'wandb'))}/offline-run-*"
            advice = f"The run is logged offline instead. Upload it with: wandb sync {runs}"
            self.run = self._attempt(lambda: self._open("online", name, config), advice)
        if mode != "disabled" and self.run is None:
            self.run = self._attempt(lambda: self._open("offline", name, config))
        self.failed = self.run is None

    def log_curves(self, fold: str, curves: Mapping[str, list[float]]) -> None:
        """Only the epochs that are new, so that a long training can call it after each."""

        def log() -> None:
            for network, values in curves.items():
                name = network.removesuffix("_dev")
                key = f"{'loss' if name == network else 'dev'}/{name}/fold_{fold}"
                if not (done := self.logged.get(key, 0)):
                    # Against an axis of their own: W&B drops a log whose step is below the last.
                    self.run.define_metric(key, step_metric="epoch")
                for epoch, value in enumerate(values[done:], start=done + 1):
                    self.run.log({key: value, "epoch": epoch})
                self.logged[key] = len(values)

        self._log(log)

    def log_results(self, finished: "FinishedRun", model_path: Path) -> None:
        def log() -> None:
            from ser.reports import uploads

            self.run.config.update(uploads.names(finished.results), allow_val_change=True)
            self.run.log(uploads.scores(finished))  # first and apart, since a sweep waits for these
            self.run.log(uploads.media(finished, self.folder / REPORT, self.settings["audio"]))
            if self.settings["model"]:
                self.run.log_artifact(uploads.model(finished.results, model_path))

        with self._in_folder("WANDB_DATA_DIR"):  # where tables and artifacts wait until they are synced
            self._log(log)

    def finish(self, failed: bool) -> None:
        if (run := self.run) is not None:
            self.run = None
            advice = f"What it logged is in {self.folder}/wandb, for `wandb sync`."
            self._attempt(lambda: run.finish(exit_code=int(failed)), advice)

    def _in_folder(self, variable: str) -> AbstractContextManager:
        """Moves one of W&B's folders from the home to the run's, unless the user has chosen a place."""
        place = os.environ.get(variable) or str(self.folder.resolve() / "wandb")
        return variables(**{variable: place})

    def _open(self, mode: Literal["online", "offline"], name: str, config: Mapping[str, Any]) -> Any:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # or W&B calls home even when offline
        import wandb

        logging.getLogger("wandb").setLevel(logging.ERROR)
        if mode == "online" and not wandb.login(prompt=False, verify=False):
            raise PermissionError("there is no API key (run `wandb login`)")
        settings = wandb.Settings(
            silent=True,
            console="off",
            disable_git=True,
            x_save_requirements=False,
            init_timeout=self.settings["timeout"],
            finish_timeout=self.settings["timeout"],
            finish_timeout_raises=True,
        )
        return wandb.init(
            mode=mode,
            dir=self.folder.resolve(),  # its service may be another process's, in another working folder
            name=name,
            # Nested, because `wandb agent` claims top-level names such as `method` for its own values.
            config={"settings": dict(config)},
            reinit="create_new",
            settings=settings,
            **{key: self.settings[key] for key in ("project", "entity", "group", "tags")},
        )

    def _log(self, log: Callable[[], None]) -> None:
        def logged() -> bool:
            log()
            return True

        if self.run is not None and not self.failed:
            self.failed = not self._attempt(logged)

    def _attempt(self, call: Callable[[], Any], advice: str = "The run goes on without it.") -> Any:
        """What `call` returns, or None if it fails or hangs. Its thread does not hold up the exit."""
        outcome: Future[Any] = Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        answered = wait([outcome], min(self.settings["timeout"] + GRACE_SECONDS, threading.TIMEOUT_MAX)).done
        if answered and outcome.exception() is None:
            return outcome.result()
        reason = str(outcome.exception()).partition("\n")[0] if answered else "it did not answer"
        say(f"W&B failed: {reason.rstrip('.')}. {advice}")
        return None
