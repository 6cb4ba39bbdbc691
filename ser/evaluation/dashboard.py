"""One W&B run for each job. Its failure never costs a result, and it is sent no audio."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from ser.progress import say
from ser.settings import Configured


class Dashboard(Configured):
    def __init__(
        self,
        mode: Literal["offline", "online", "disabled"] = "offline",
        project: str = "ser",
        entity: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
    ) -> None:
        self.run: Any = None

    def start(self, folder: Path, name: str, config: Mapping[str, Any]) -> None:
        if self.settings["mode"] == "disabled":
            return
        with self._guarded():
            os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # offline means that nothing is sent
            import wandb

            logging.getLogger("wandb").setLevel(logging.ERROR)
            quiet = wandb.Settings(silent=True, console="off", disable_git=True, x_save_requirements=False)
            self.run = wandb.init(
                dir=folder,
                name=name,
                config=dict(config),
                reinit="create_new",
                settings=quiet,
                **self.settings,
            )

    def log_curves(self, fold: str, curves: Mapping[str, list[float]]) -> None:
        if self.run is None:
            return
        with self._guarded():
            for network, losses in curves.items():
                # Against an axis of their own: W&B drops a log whose step is below the last.
                key = f"loss/{network}/fold_{fold}"
                self.run.define_metric(key, step_metric="epoch")
                for epoch, loss in enumerate(losses, start=1):
                    self.run.log({key: loss, "epoch": epoch})

    def log_results(self, finished: Any, model_path: Path) -> None:
        results = finished.results
        if self.run is None:
            return
        with self._guarded():
            figures = ("uar", "accuracy", "uar_fold_mean", "f1")
            heads, protocol = results["heads"], results["protocol"]
            self.run.log(
                {f"{name}/{key}": head[key] for name, head in heads.items() for key in figures}
                | {key: heads[results["primary"]][key] for key in figures}
                | {"protocol": protocol["description"], "shares_speakers": protocol["shares_speakers"]}
            )

    def finish(self, failed: bool) -> None:
        if self.run is not None:
            with self._guarded():
                self.run.finish(exit_code=int(failed))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            say(f"W&B failed, so the run goes on without it: {error}")
