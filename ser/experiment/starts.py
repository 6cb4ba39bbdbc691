"""The models that a method starts from, and the clips that it therefore may not score."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ser.audio.copies import copies_among
from ser.data.splits import Split
from ser.errors import UserError, a_few
from ser.inference import modelfile
from ser.inference.ready import model_path
from ser.pipeline.adaptation import Adaptation
from ser.pipeline.method import Method
from ser.support.spellings import matching

INSTEAD = "Use method=best, which starts from no labels."


class Start(NamedTuple):
    name: str
    info: dict[str, Any]
    clips: modelfile.TrainingClips


def starts_of(method: Method) -> list[Start]:
    names = {part.origin for part in method.all_parts() if isinstance(part, Adaptation)}
    return [Start(name, *modelfile.read(model_path(name))[1:]) for name in sorted(names)]


def refuse_known_corpus(starts: Sequence[Start], corpus: str | None) -> None:
    """Before any clip is read. Another copy or edition of a corpus still has its speakers."""
    for start in starts:
        if corpus in start.info.get("corpora", ()):
            raise UserError(
                f"{start.name} learned from {corpus}, so a score on it would mean nothing. {INSTEAD}"
            )


def check_clips(starts: Sequence[Start], table: pd.DataFrame, split: Split) -> list[str]:
    """Refuses test clips that a start learned from. Returns a note on each start's labels."""
    tested, notes = table.iloc[np.unique(np.concatenate([fold.test for fold in split.folds]))], []
    for name, info, clips in starts:
        seen = tested["content"].isin(clips.contents) | copies_among(
            list(tested["fingerprint"]), clips.fingerprints
        )
        if seen.any():
            raise UserError(
                f"{name} learned from {seen.sum()} of the test clips, or from copies of them "
                f"({a_few(sorted(tested['path'][seen]), 3)}). {INSTEAD} Or leave them out."
            )
        matches = matching(labels := sorted(set(table["label"])), info["labels"])
        known = [label if label == own else f"{label} (as {own})" for label, own in matches.items()]
        others = [label for label in labels if label not in matches]
        notes.append(
            f"It starts from {name}, which learned from other clips' labels and knows "
            f"{a_few(known, 12) or 'none of these'}."
            + f" These are learned from your clips alone: {a_few(others, 12)}." * bool(others)
            + " If it heard these speakers, they are not unseen." * ("corpora" not in info)
        )
    return notes
