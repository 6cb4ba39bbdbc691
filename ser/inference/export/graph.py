"""An ONNX graph that is joined from pieces of torch code.

A piece ends where the sound decides a length, as after trimming. The next one takes that length as given,
so torch never has to reason about it.
"""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple, cast

import onnx_ir as ir
import torch
from torch import Tensor, nn

from ser.inference.export.operations import Portable

OPSET, IR_VERSION = 18, 10


class Wire(NamedTuple):
    value: ir.Value
    example: Tensor
    free_axes: tuple[int, ...] = ()  # whose lengths depend on the sound


class Graph:
    """It has one input, `source`, which is like `example`."""

    def __init__(self, name: str, example: Tensor, free_axes: tuple[int, ...]) -> None:
        shape = [f"{name}_{axis}" if axis in free_axes else size for axis, size in enumerate(example.shape)]
        self.source = Wire(ir.val(name, ir.DataType.FLOAT, shape), example, free_axes)
        self.graph = ir.Graph([self.source.value], [], nodes=[], opset_imports={"": OPSET}, name=name)
        self.numbers = count()

    def add(
        self,
        function: Callable[..., Tensor],
        *inputs: Wire,
        uses: object = None,
        free_axes: tuple[int, ...] = (),
    ) -> Wire:
        """`function` of the `inputs`. `uses` is the module whose weights it reads, if any."""
        piece, examples = _Piece(function, uses), tuple(each.example for each in inputs)
        axes = tuple(dict.fromkeys(each.free_axes, torch.export.Dim.DYNAMIC) for each in inputs)
        with torch.no_grad(), _quietly():
            program = torch.export.export(piece, examples, dynamic_shapes={"inputs": axes}, strict=False)
            traced = cast(Any, torch.onnx.export(program, opset_version=OPSET, verbose=False)).model.graph
            example = function(*examples)
        return Wire(self._adopted(traced, [each.value for each in inputs]), example, free_axes)

    def each_row(self, body: "Graph", result: Wire, rows: Wire) -> Wire:
        """What `body` makes of each of `rows`, stacked."""
        body.graph.outputs.append(result.value)
        for name in list(body.graph.initializers):  # in a body, a runtime would not prepare them once
            self.graph.register_initializer(body.graph.initializers.pop(name))
        scan = ir.node("Scan", [rows.value], {"body": body.graph, "num_scan_inputs": 1})
        self.graph.append(scan)
        scan.outputs[0].name = f"{body.graph.name}.rows"
        return Wire(scan.outputs[0], result.example.expand(len(rows.example), *result.example.shape), (0,))

    def model(self, name: str, result: Wire) -> ir.Model:
        result.value.name, result.value.shape = name, ir.Shape(result.example.shape)
        self.graph.outputs.append(result.value)
        return ir.Model(self.graph, ir_version=IR_VERSION)

    def _adopted(self, piece: ir.Graph, inputs: list[ir.Value]) -> ir.Value:
        prefix, nodes, (output,) = f"{self.graph.name}.{next(self.numbers)}.", list(piece), piece.outputs
        output = dict(zip(piece.inputs, inputs, strict=True)).get(output, output)
        for own, given in zip(piece.inputs, inputs, strict=True):
            ir.convenience.replace_all_uses_with(own, given, replace_graph_outputs=True)
        piece.outputs.clear()
        piece.remove(nodes)
        for name in list(piece.initializers):
            weight = piece.initializers.pop(name)
            weight.name = prefix + name
            self.graph.register_initializer(weight)
        for node in nodes:
            node.name = prefix + str(node.name)
            node.metadata_props.clear()  # stack traces, with this computer's paths
            for value in node.outputs:
                # Two pieces may call unlike lengths by one name, and a runtime would believe them.
                value.name, value.shape = prefix + str(value.name), None
                value.metadata_props.clear()
        self.graph.extend(nodes)
        return output


class _Piece(nn.Module):
    def __init__(self, function: Callable[..., Tensor], uses: object) -> None:
        super().__init__()
        self.function, self.uses = function, uses
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        with Portable():
            return self.function(*inputs)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's notices are for those who write such pieces."""
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
