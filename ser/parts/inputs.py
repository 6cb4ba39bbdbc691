"""A fit's inputs, which stay where they are stored until a batch of them is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from typing import Any, cast

import torch
from torch import Tensor

from ser.frames import Frames, Value, concatenate, split

BATCH_BYTES = 2**26
HELD_BYTES = 2**28  # a value up to this size is cheaper to keep than to read or compute again
WAVES_AT_ONCE = 32


def _bytes_of(value: Value) -> int:
    return value.values.nbytes if isinstance(value, Frames) else value.nbytes


@dataclass(frozen=True, eq=False)
class Inputs:
    """One row a clip. Indexing reads nothing; `take`, `batches` and `whole` give tensors or `Frames`."""

    read: Callable[[Tensor], Value]  # numbers of the source's rows, on the CPU -> those rows, on any device
    rows: Tensor  # (clips,) such numbers
    device: torch.device
    seconds: Tensor | None = None  # of each of the source's rows, if they are waveforms in their files
    value: Value | None = None  # exactly these rows, if they are in memory
    redraw: Callable[[int, Tensor], Value] | None = (
        None  # `read`, with distortions drawn anew for each number
    )
    is_deferred: bool = False  # its rows are slow to compute, and may never be wanted

    @classmethod
    def of(cls, value: "Value | Inputs") -> "Inputs":
        if isinstance(value, Inputs | StoredWaves):
            return value if isinstance(value, Inputs) else value.inputs
        return cls(value.__getitem__, torch.arange(len(value)), value.device, value=value)

    @classmethod
    def joined(cls, branches: Sequence["Inputs"]) -> "Inputs":
        """Vectors, side by side."""

        def read(rows: Tensor) -> Tensor:
            return torch.cat([cast(Tensor, each.take(rows)) for each in branches], dim=1)

        return cls(read, torch.arange(len(branches[0])), branches[0].device).held_if_small()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, clips: Tensor | slice) -> "Inputs":
        return replace(self, rows=self.rows[clips.cpu() if isinstance(clips, Tensor) else clips], value=None)

    def take(self, clips: Tensor | slice) -> Any:
        return (self.read(self[clips].rows) if self.value is None else self.value[clips]).to(self.device)

    def batches(self) -> Iterator[Any]:
        """All rows in order, some tens of megabytes at a time."""
        size = self._batch_size
        return (self.take(slice(first, first + size)) for first in range(0, len(self), size))

    def pieces(self, clips: Tensor) -> Iterator[tuple[Tensor, Any]]:
        """Batches of those `clips`, each after its own indices."""
        return ((own, self.take(own)) for own in clips.split(self._batch_size) if len(own))

    def whole(self) -> Any:
        if self.value is not None:
            return self.value
        if self.seconds is not None:
            return StoredWaves(self)
        if self.size_in_bytes <= BATCH_BYTES:
            return self.take(slice(None))
        if isinstance(self.first, Frames):
            return concatenate(list(self.batches()))
        whole, filled = self.first.new_empty(len(self), *self.first.shape[1:]), 0
        for batch in self.batches():
            whole[filled : filled + len(batch)] = batch
            filled += len(batch)
        return whole

    def map(self, transform: Callable[[Any], Value]) -> "Inputs":
        """`transform` treats each clip alone. It runs now if its result is small, else at each reading."""
        if self.is_deferred:
            return self.deferred(transform)
        if self.value is not None and _bytes_of(self.value) <= BATCH_BYTES:
            return Inputs.of(transform(self.value))

        @torch.no_grad()  # a reading may be inside a later training
        def read(rows: Tensor) -> Value:
            return concatenate([transform(self.take(part)) for part in rows.split(self._batch_size)])

        results: list[Value] = []
        for batch in self.batches():
            results.append(transform(batch))
            if len(results) == 1 and _bytes_of(results[0]) / len(batch) * len(self) > HELD_BYTES:
                return Inputs(read, torch.arange(len(self)), self.device)
        return Inputs.of(concatenate(results))

    def deferred(self, transform: Callable[[Any], Value]) -> "Inputs":
        """As `map`, but each row is computed when it is first read."""
        done: dict[int, Value] = {}

        @torch.no_grad()
        def read(rows: Tensor) -> Value:
            missing = [row for row in rows.unique().tolist() if row not in done]
            for first in range(0, len(missing), WAVES_AT_ONCE):
                own = missing[first : first + WAVES_AT_ONCE]
                done.update(zip(own, split(transform(self.take(torch.tensor(own)))), strict=True))
            return concatenate([done[row] for row in rows.tolist()])

        return Inputs(read, torch.arange(len(self)), self.device, is_deferred=True)

    def drawn(self, number: int) -> "Inputs":
        """The same clips, whose distorted copies differ for each `number` if they are waveforms."""
        return replace(self, read=partial(self.redraw, number)) if self.redraw else self

    def held_if_small(self) -> "Inputs":
        return Inputs.of(self.whole()) if self.size_in_bytes <= HELD_BYTES else self

    @cached_property
    def first(self) -> Any:
        """A batch of one clip, which shows the shape."""
        return self.take(slice(1))

    @property
    def size_in_bytes(self) -> int:
        return len(self) * self._row_bytes

    @property
    def _batch_size(self) -> int:
        return WAVES_AT_ONCE if self.seconds is not None else max(1, BATCH_BYTES // self._row_bytes)

    @cached_property
    def _row_bytes(self) -> int:
        # Sequences differ in length, so a few are looked at.
        is_ragged = isinstance(self.first, Frames)
        sample = self.take(slice(None, None, max(1, len(self) // 16))) if is_ragged else self.first
        return max(1, _bytes_of(sample) // len(sample))


class StoredWaves(Frames):
    """Waveforms left in their files. Indexing reads nothing; `values` and `lengths` read them all."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs

    @cached_property
    def _read(self) -> Frames:
        return self.inputs.take(slice(None))

    @property
    def values(self) -> Tensor:
        return self._read.values

    @property
    def lengths(self) -> Tensor:
        return self._read.lengths

    @property
    def device(self) -> torch.device:
        return self.inputs.device

    def __len__(self) -> int:
        return len(self.inputs)

    def __repr__(self) -> str:
        return f"StoredWaves({len(self)} clips)"

    def __getitem__(self, rows: Tensor | slice) -> "StoredWaves":
        return StoredWaves(self.inputs[rows])

    def to(self, device: torch.device | str) -> "StoredWaves":
        return StoredWaves(replace(self.inputs, device=torch.device(device)))


def in_batches(fit: Callable[[Any, Inputs, Any], None]) -> Callable[[Any, Any, Any], None]:
    """Marks a `fit` that takes `Inputs`. Any other, a subclass's too, is handed whole tensors."""

    @wraps(fit)
    def marked(self: Any, inputs: Value | Inputs, rows: Any) -> None:
        fit(self, Inputs.of(inputs), rows)

    vars(marked)["in_batches"] = True
    return marked


def fit_on(part: Any, inputs: Inputs, rows: Any) -> None:
    """Fit a stage or a head on `inputs`, in the form that it asks for."""
    given = inputs if getattr(part.fit, "in_batches", False) else inputs.whole()
    with torch.enable_grad():
        part.fit(given, rows)
    part.eval()
