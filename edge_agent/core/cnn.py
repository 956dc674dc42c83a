"""An int8 1D-CNN, and the two ways to run it: a TFLite runtime, or numpy where there is none.

Every layer is a convolution along time that strides by its own width, and the last leaves one position, so the
output depends on the window alone. Weights are symmetric per output channel, as TFLite requires.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from edge_agent.core.arrays import Floats, Ints

HIDDEN_ZERO_POINT = -128  # a ReLU's output has no negative half to spend bits on

Executor: TypeAlias = Callable[[Ints], Ints]  # int8 [channel, time, feature] to int8 [channel, output]


@dataclass(frozen=True)
class Layer:
    weights: Ints  # int8 [out, width, in]
    bias: Ints  # int32 [out], at the scale of input times weight
    weight_scales: Floats  # float32 [out]
    input_scale: float
    output_scale: float


@dataclass(frozen=True)
class Cnn:
    """The same network twice: as arrays, and as a .tflite file. All but the last layer end in a ReLU."""

    layers: tuple[Layer, ...]
    tflite: bytes

    def executor(self) -> Executor:
        interpreter = find_interpreter()
        return RuntimeExecutor(interpreter, self.tflite) if interpreter else NumpyExecutor(self.layers)


def find_interpreter() -> Any:
    """The installed runtime's `interpreter` module, or None."""
    for runtime in ("ai_edge_litert", "tflite_runtime"):
        with suppress(ImportError):
            return import_module(f"{runtime}.interpreter")
    return None


class RuntimeExecutor:
    def __init__(self, interpreter: Any, tflite: bytes) -> None:
        # The XNNPACK delegate rounds more loosely and prints a banner, to save microseconds.
        resolver = interpreter.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        self._model = interpreter.Interpreter(
            model_content=tflite, num_threads=1, experimental_op_resolver_type=resolver
        )
        self._input = self._model.get_input_details()[0]["index"]
        self._output = self._model.get_output_details()[0]["index"]
        self._rows = 0

    def __call__(self, windows: Ints) -> Ints:
        if len(windows) != self._rows:
            self._model.resize_tensor_input(self._input, (1, *windows.shape))
            self._model.allocate_tensors()
            self._rows = len(windows)
        self._model.set_tensor(self._input, windows[None])
        self._model.invoke()
        outputs: Ints = self._model.get_tensor(self._output)[0, :, 0]
        return outputs


class NumpyExecutor:
    """Integers only, so the same bits everywhere."""

    def __init__(self, layers: tuple[Layer, ...]) -> None:
        self._layers = []
        for layer in layers:
            # Each rescaling is a 31-bit multiplier and a shift.
            fraction, exponent = np.frexp(layer.input_scale * layer.weight_scales.astype(float) / layer.output_scale)
            multiplier, shift = np.round(fraction * 2**31).astype(np.int64), -exponent.astype(np.int64)
            kernel = layer.weights.reshape(len(layer.weights), -1).T.astype(np.int32)
            self._layers.append((layer, kernel, multiplier, shift))

    def __call__(self, windows: Ints) -> Ints:
        signal = windows.astype(np.int32)  # held with its zero point taken off
        for depth, (layer, kernel, multiplier, shift) in enumerate(self._layers, 1):
            sums = signal.reshape(len(windows), -1, len(kernel)) @ kernel + layer.bias
            # Rounded twice, as TFLite does: to the multiplier's 31 bits, then to the output.
            scaled = ((((sums * multiplier + (1 << 30)) >> 31) << 1 >> shift) + 1) >> 1
            zero_point = HIDDEN_ZERO_POINT if depth < len(self._layers) else 0
            signal = scaled.clip(-128 - zero_point, 127 - zero_point).astype(np.int32)
        return signal[:, 0].astype(np.int8)
