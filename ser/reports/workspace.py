"""The layout of a project's dashboard in W&B, over what `uploads` logs."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from ser.reports.measures import METRICS
from ser.reports.uploads import CHARTS, REPORT_KEY, TABLES

SHARING = {"Unseen speakers": False, "Speakers shared or unknown": True}


def views(entity: str, project: str) -> list[workspaces.Workspace]:
    """One to watch jobs, and two for results, so that no chart mixes shared and unseen speakers."""
    losses = panels.LinePlot(title="Loss of each fold", x="epoch", metric_regex="^loss/")
    merits = panels.LinePlot(title="On the development clips", x="epoch", metric_regex="^dev/")
    by_sweep = workspaces.RunsetSettings(groupby=[workspaces.Metric("Group")])
    layouts = {"Training": ([_section("Training", [losses, merits])], by_sweep)}
    for name, shares in SHARING.items():
        finished = workspaces.RunsetSettings(
            filters=workspaces.And(workspaces.Summary("shares_speakers") == shares),
            groupby=[workspaces.Config(f"run.{key}") for key in ("data", "protocol", "method")],
            order=[workspaces.Ordering(workspaces.Summary("uar"), ascending=False)],
        )
        layouts[name] = _results(), finished
    return [
        workspaces.Workspace(
            entity=entity, project=project, name=name, sections=sections, runset_settings=runs
        )
        for name, (sections, runs) in layouts.items()
    ]


def _results() -> list[workspaces.Section]:
    charts = [
        panels.CustomChart(
            query={"summaryTable": {"tableKey": f"{name}_table"}},
            chart_name=chart.preset,
            chart_fields=chart.fields,
            chart_strings=chart.strings,
        )
        for name, chart in CHARTS.items()
    ]
    bars = [
        panels.BarPlot(title=title, metrics=[key], range_x=(0, 1))
        for key, title in METRICS.items()
        if key not in ("rmse", "mae")
    ]
    return [
        _section("Scores", bars),
        _section("Charts", charts),
        _section("Tables", [panels.WeavePanelSummaryTable(table_name=name) for name in TABLES]),
        _section("Report", [panels.MediaBrowser(media_keys=[REPORT_KEY], num_columns=1)]),
    ]


def _section(name: str, shown: list[Any]) -> workspaces.Section:
    return workspaces.Section(name=name, panels=shown, is_open=True)
