"""Another tool's predictions.csv as rows of a ranking."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ser.errors import UserError, a_few
from ser.evaluation.metrics import score_heads
from ser.evaluation.predictions import clip_names, ratings_in, read_predictions, tested_clips
from ser.evaluation.results import PREDICTIONS
from ser.reports.rankings import Ranking, Row

UNSEEN, SHARED, UNKNOWN = "unseen speakers", "speakers are shared", "speakers may be shared"


def join(rankings: list[Ranking], path: Path) -> None:
    """Adds the file's heads to the ranking that tests the same clips in a like way, or to a new one."""
    name = path.resolve().parent.name if path.name == PREDICTIONS else path.stem
    if any(row.method == name for ranking in rankings for row in ranking.rows if not row.runs[0].get("file")):
        name += " (file)"
    for head, table in read_predictions(path).groupby("head", sort=False):
        _check(table, path)
        _join_head(rankings, name, str(head), table, path)


def _check(table: pd.DataFrame, path: Path) -> None:
    names = clip_names(table)
    if len(repeated := names[pd.concat([names, table["fold"]], axis=1).duplicated()]):
        raise UserError(
            f"{path} lists {a_few(list(repeated.unique()))} more than once. "
            "Give each clip one row, or tell the rows apart by a head or fold column."
        )
    if ratings_in(table):
        return
    if len(torn := names[table["label"].groupby(names).transform("nunique") > 1]):
        raise UserError(f"{path} gives {a_few(list(torn.unique()))} more than one label.")
    labels, answers = sorted(set(table["label"])), sorted(set(table["prediction"]))
    misspelt = {name.strip().casefold() for name in set(answers) - set(labels)} & {
        n.casefold() for n in labels
    }
    if misspelt or not set(labels) & set(answers):
        raise UserError(
            f"{path} predicts {a_few(answers)}, but its labels are {a_few(labels)}. Spell both alike."
        )


def _join_head(rankings: list[Ranking], name: str, head: str, table: pd.DataFrame, path: Path) -> None:
    clips = tested_clips(table)
    peers = [
        (ranking, theirs)
        for ranking in rankings
        if not ranking.is_distorted and ranking.protocol["name"] != "cross_corpus"
        for row in ranking.rows
        for theirs in row.predictions
        if len(theirs) == len(table)
        and set(ratings_in(theirs)) == set(ratings_in(table))
        and tested_clips(theirs) == clips
    ]
    for peer, theirs in peers:
        # A file may lack the speakers, or spell them otherwise.
        if (theirs["speaker"] != "").all() and not peer.protocol.get("speakers_estimated"):
            speakers = dict(zip(clip_names(theirs), theirs["speaker"], strict=True))
            table = table.assign(speaker=clip_names(table).map(speakers))
            break
    folds, sharing = table["fold"].nunique(), _sharing(table)
    words = f"{folds} folds" if folds > 1 else "one test set"
    protocol = {
        "name": "outside",
        "folds": folds,
        "shares_speakers": sharing != UNSEEN,
        "description": f"{words} from another tool; {sharing}",
    }
    ranking, fold_names = _choose(peers, table, sharing)
    if ranking is None:
        data = peers[0][0].data if peers else _data(name, table)
        ranking = Ranking(peers[0][0].name if peers else name, data, protocol, [])
        if not peers and rankings:
            ranking.notes.append("It is ranked apart: no run was tested on just these clips and labels.")
        rankings.append(ranking)
    elif fold_names:
        table, protocol = table.assign(fold=table["fold"].map(fold_names)), dict(ranking.protocol)
    else:
        ranking.notes.append(f"{f'{name} {head}'.strip()}: {protocol['description']}.")
    if any((row.method, row.head) == (name, head) for row in ranking.rows):
        raise UserError(f"Two files would both be called '{name}'. Rename {path}.")
    run = {"file": str(path), "primary": head, "protocol": protocol, "heads": score_heads(table)}
    ranking.rows.append(Row(name, head, head, [run], [table]))


def _sharing(table: pd.DataFrame) -> str:
    """Takes each fold to have been trained on the others, which a clip in two folds belies."""
    if table["fold"].nunique() < 2 or clip_names(table).duplicated().any():
        return UNKNOWN
    folds = table.groupby("speaker")["fold"].nunique()
    if (folds.drop("", errors="ignore") > 1).any():
        return SHARED
    return UNKNOWN if "" in folds else UNSEEN


def _choose(
    peers: Sequence[tuple[Ranking, pd.DataFrame]], table: pd.DataFrame, sharing: str
) -> tuple[Ranking | None, dict[str, str]]:
    """The ranking with the same folds, and what it calls them; else one that shares speakers alike."""
    ours = _folds(table)
    for ranking, theirs in peers if len(ours) > 1 else ():
        if (same := _folds(theirs)).keys() == ours.keys():
            return ranking, {fold: same[clips] for clips, fold in ours.items()}
    alike = (each for each, _ in peers if sharing in each.protocol["description"] and not each.fold_mean)
    return next((each for each in alike if not each.protocol.get("speakers_estimated")), None), {}


def _folds(table: pd.DataFrame) -> dict[frozenset[str], str]:
    return {frozenset(names): str(fold) for fold, names in clip_names(table).groupby(table["fold"])}


def _data(name: str, table: pd.DataFrame) -> dict[str, object]:
    return {
        "name": name,
        "synthetic": False,
        "clips": clip_names(table).nunique(),
        "speakers": len(set(table["speaker"]) - {""}),
        "ratings": ratings_in(table),
        "labels": [] if ratings_in(table) else sorted(set(table["label"])),
    }
