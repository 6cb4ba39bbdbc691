"""Manifests among a model's inputs, as the segments that they list."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ser.audio.channels import channel_number
from ser.audio.inputs import as_many
from ser.errors import UserError
from ser.inference.answers import Division
from ser.support.spreadsheet import MANIFESTS


def with_segments(inputs: Any, division: Division) -> tuple[Iterable[Any], Division]:
    """The inputs with each manifest's rows in its place, and the division that says where those lie."""
    if isinstance(inputs := as_many(inputs), Iterator):  # its arrays must not all be held at once
        return inputs, division
    listed = [(each, is_manifest(each)) for each in inputs]
    items = [
        item for each, is_list in listed for item in (_rows(each, division.channel) if is_list else [each])
    ]
    return items, replace(division, segments=any(is_list for _, is_list in listed))


def is_manifest(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return os.fspath(item).lower().endswith(MANIFESTS) and not os.path.isdir(item)  # noqa: PTH112
    return hasattr(item, "unlabelled")  # a `Manifest`, whose module would import pandas


def _rows(item: Any, channel: int | str | None) -> Iterable[Any]:
    from ser.data.manifest import Manifest
    from ser.data.table import recordings

    manifest = item if isinstance(item, Manifest) else Manifest(os.fspath(item))
    rows = recordings(manifest.unlabelled().table)
    if channel is not None and {each.channel for each in rows} - {None, channel_number(channel)}:
        raise UserError(
            f"{manifest.path} names other channels than {channel}. "
            "Ask for no channel, or ignore that column with 'data.columns={channel:null}'"
        )
    return rows
