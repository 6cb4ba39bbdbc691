"""The layout of a project's dashboard in W&B, over what `uploads` logs."""

from itertools import product
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from ser.reports.measures import OF_CLASSES, OF_RATINGS
from ser.reports.uploads import CHARTS, REPORT_KEY, TABLES

SHARING = {"Unseen speakers": False, "Speakers shared or unknown": True}


def views(entity: str, project: str) -> list[workspaces.Workspace]:
    """One to watch jobs, and four for results, so that no chart mixes targets, or kinds of split."""
    losses = panels.LinePlot(title="Loss of each fold", x="epoch", metric_regex="^loss/")
    merits = panels.LinePlot(title="On the development clips", x="epoch", metric_regex="^dev/")
    by_sweep = workspaces.RunsetSettings(groupby=[workspaces.Metric("Group")])
    layouts = {"Training": ([_section("Training", [losses]), _section("Development", [merits])], by_sweep)}
    for (name, shares), is_rated in product(SHARING.items(), (False, True)):
        rated = workspaces.Summary("target")  # which runs of earlier releases lack
        finished = workspaces.RunsetSettings(
            filters=workspaces.And(
                workspaces.Summary("shares_speakers") == shares,
                rated == "ratings" if is_rated else rated != "ratings",
            ),
            groupby=[workspaces.Config(f"run.{key}") for key in ("data", "protocol", "method")],
            order=[workspaces.Ordering(workspaces.Summary("ccc" if is_rated else "uar"), ascending=False)],
        )
        layouts[name + ": ratings" * is_rated] = _ratings() if is_rated else _labels(), finished
    return [
        workspaces.Workspace(
            entity=entity, project=project, name=name, sections=sections, runset_settings=runs
        )
        for name, (sections, runs) in layouts.items()
    ]


def _labels() -> list[workspaces.Section]:
    charts = [
        panels.CustomChart(
            query={"summaryTable": {"tableKey": f"{name}_table"}},
            chart_name=chart.preset,
            chart_fields=chart.fields,
            chart_strings=chart.strings,
        )
        for name, chart in CHARTS.items()
    ]
    return [_scores(OF_CLASSES), _section("Charts", charts), *_details(set(TABLES) - {"ratings"})]


def _ratings() -> list[workspaces.Section]:
    return [_scores(OF_RATINGS), *_details(set(TABLES) - {"classes"})]


def _scores(metrics: dict[str, str]) -> workspaces.Section:
    bounds = {key: (None, None) if key in ("rmse", "mae") else (0, 1) for key in metrics}
    return _section(
        "Scores", [panels.BarPlot(title=metrics[key], metrics=[key], range_x=bounds[key]) for key in metrics]
    )


def _details(tables: set[str]) -> list[workspaces.Section]:
    return [
        _section(
            "Tables", [panels.WeavePanelSummaryTable(table_name=name) for name in TABLES if name in tables]
        ),
        _section("Report", [panels.MediaBrowser(media_keys=[REPORT_KEY], num_columns=1)]),
    ]


def _section(name: str, shown: list[Any]) -> workspaces.Section:
    return workspaces.Section(name=name, panels=shown, is_open=True)
