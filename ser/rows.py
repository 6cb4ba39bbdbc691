"""Training rows for a part that is fitted inside another: on some of the clips, or on their frames."""

from dataclasses import replace

from torch import Tensor

from ser.parts import TrainingRows


def select_rows(rows: TrainingRows, clips: Tensor) -> TrainingRows:
    """One row for each index in `clips`, which may repeat. Classes that no longer occur are dropped."""
    present, labels = rows.labels[clips].unique(return_inverse=True)
    indices = clips.tolist()
    return replace(
        rows,
        labels=labels,
        classes=tuple(rows.classes[index] for index in present.tolist()),
        speakers=rows.speakers and tuple(map(rows.speakers.__getitem__, indices)),
        genders=rows.genders and tuple(map(rows.genders.__getitem__, indices)),
    )
