"""Writing int8 layers as a .tflite file, with flatbuffers alone.

The input is an image [1, channels, time, features] and every kernel is one row high, so one call
serves all of a site's channels and none sees another.
"""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite

from edge_agent.core.cnn import HIDDEN_ZERO_POINT, Layer

_SCHEMA_VERSION = 3
_INT8_CONV_VERSION = 3


def write_tflite(layers: Sequence[Layer], window_steps: int) -> bytes:
    model = _Model()
    steps, features = window_steps, layers[0].weights.shape[2]
    first = signal = model.tensor("windows", (1, 1, steps, features), [layers[0].input_scale])
    operators = []
    for depth, layer in enumerate(layers, 1):
        hidden = depth < len(layers)
        count, width, _ = layer.weights.shape
        steps //= width
        kernel = model.constant(f"weights_{depth}", layer.weights[:, None], layer.weight_scales)
        bias = model.constant(f"bias_{depth}", layer.bias, layer.weight_scales * layer.input_scale)
        output = model.tensor(f"layer_{depth}", (1, 1, steps, count), [layer.output_scale], HIDDEN_ZERO_POINT * hidden)
        options = model.table(
            "Conv2DOptions",
            Padding=tflite.Padding.VALID,
            StrideW=width,
            StrideH=1,
            FusedActivationFunction=tflite.ActivationFunctionType.RELU
            if hidden
            else tflite.ActivationFunctionType.NONE,
        )
        operators.append(
            model.table(
                "Operator",
                Inputs=model.numbers([signal, kernel, bias], "<i4"),
                Outputs=model.numbers([output], "<i4"),
                BuiltinOptionsType=tflite.BuiltinOptions.Conv2DOptions,
                BuiltinOptions=options,
            )
        )
        signal = output
    return model.finish(operators, first, signal)


class _Model:
    """A flatbuffer under construction. Its methods return offsets, or for tensors their numbers."""

    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()
        self._tensors: list[int] = []
        self._buffers = [self.table("Buffer")]  # by convention the first is empty

    def table(self, kind: str, **fields: int) -> int:
        getattr(tflite, f"{kind}Start")(self._builder)
        for name, value in fields.items():
            getattr(tflite, f"{kind}Add{name}")(self._builder, value)
        return int(getattr(tflite, f"{kind}End")(self._builder))

    def numbers(self, values: Any, dtype: str) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, dtype)))

    def tensor(self, name: str, shape: Sequence[int], scales: Any, zero_point: int = 0, **fields: int) -> int:
        quantisation = self.table(
            "QuantizationParameters",
            Scale=self.numbers(scales, "<f4"),
            ZeroPoint=self.numbers([zero_point] * len(scales), "<i8"),
        )
        fields = {"Type": tflite.TensorType.INT8} | fields
        name_offset, shape_offset = self._builder.CreateString(name), self.numbers(shape, "<i4")
        self._tensors.append(
            self.table("Tensor", Name=name_offset, Shape=shape_offset, Quantization=quantisation, **fields)
        )
        return len(self._tensors) - 1

    def constant(self, name: str, values: Any, scales: Any) -> int:
        data = values.tobytes()
        self._builder.Prep(16, len(data))  # the runtime reads the buffer in place
        self._buffers.append(self.table("Buffer", Data=self._builder.CreateByteVector(data)))
        kind = tflite.TensorType.INT8 if values.dtype == np.int8 else tflite.TensorType.INT32
        return self.tensor(name, values.shape, scales, Type=kind, Buffer=len(self._buffers) - 1)

    def finish(self, operators: list[int], first: int, last: int) -> bytes:
        graph = self.table(
            "SubGraph",
            Tensors=self._tables(self._tensors),
            Inputs=self.numbers([first], "<i4"),
            Outputs=self.numbers([last], "<i4"),
            Operators=self._tables(operators),
        )
        conv = tflite.BuiltinOperator.CONV_2D
        code = self.table("OperatorCode", DeprecatedBuiltinCode=conv, BuiltinCode=conv, Version=_INT8_CONV_VERSION)
        root = self.table(
            "Model",
            Version=_SCHEMA_VERSION,
            OperatorCodes=self._tables([code]),
            Subgraphs=self._tables([graph]),
            Buffers=self._tables(self._buffers),
        )
        self._builder.Finish(root, file_identifier=b"TFL3")
        return bytes(self._builder.Output())

    def _tables(self, offsets: list[int]) -> int:
        self._builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self._builder.PrependUOffsetTRelative(offset)
        return int(self._builder.EndVector())
