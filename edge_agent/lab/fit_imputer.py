"""Training the imputer's CNN in floats with autograd, and quantising it to int8."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import autograd.numpy as anp
import numpy as np

from edge_agent.core.arrays import Floats, Ints
from edge_agent.core.bundle import Bundle
from edge_agent.core.cnn import Cnn, Layer
from edge_agent.core.engine import Engine
from edge_agent.core.history import History
from edge_agent.core.imputer import OUTPUT_SCALE, OUTPUTS
from edge_agent.core.scales import WARM_UP_READINGS
from edge_agent.core.schedule import Schedule
from edge_agent.core.signs import FEATURES, INPUT_SCALE, WINDOW_STEPS
from edge_agent.lab.adam import minimise
from edge_agent.lab.fit_perceptron import Effort
from edge_agent.lab.progress import Tick
from edge_agent.lab.replay import replay
from edge_agent.lab.tflite_writer import write_tflite

Weights: TypeAlias = list[list[Any]]  # per layer: kernel [out, width, in], and bias

_LAYERS = ((32, 2), (32, 2), (48, 2), (32, 1), (OUTPUTS, 1))  # out, width
_BATCH = 256
_MAX_TARGET = 30.0  # deviations; beyond this it is a fault that went unflagged
_CHECK_EXAMPLES = 10_000


class Examples(NamedTuple):
    windows: Ints
    targets: Floats  # the forecaster's error now and at the next step, in its deviations; NaN if unknown


def collect(bundle: Bundle, history: History, schedule: Schedule, tick: Tick, dead_every: int = 0) -> Examples:
    """Let sensors sleep, and some lie dead, through a clean history, and note the forecaster's errors.

    Of a history that was itself slept through, only the readings that the schedule passes over are examples.
    """
    engine, steps = Engine(bundle, history.channels, schedule), []
    silenced = history.values.copy()
    if dead_every:
        silenced[len(history) // 4 :, 1::dead_every] = np.nan
    for values, _ in zip(history.values, replay(engine, replace(history, values=silenced), tick), strict=True):
        imputer, imputation = engine.imputer, engine.impute()
        unread = imputer.forecaster.anchored & ~imputation.forecast.given
        now = np.where(unread, values - imputation.forecast.state[0], np.nan) / imputation.deviation
        steps.append((imputation.window, now, (values - imputer.unread_mean) / imputer.unread_deviation))
    windows, now, unaided = map(np.array, zip(*steps, strict=True))
    targets = np.stack([now[:-1], unaided[1:]], axis=-1)[WARM_UP_READINGS:]
    useful = np.isfinite(targets).any(axis=-1)
    return Examples(windows[WARM_UP_READINGS:-1][useful], targets[useful].clip(-_MAX_TARGET, _MAX_TARGET))


def untrained(rng: np.random.Generator) -> Cnn:
    """A network that leaves the forecaster's estimates nearly as they are."""
    weights, inputs = [], FEATURES
    for outputs, width in _LAYERS:
        weights.append([rng.normal(0, np.sqrt(2 / (width * inputs)), (outputs, width, inputs)), np.zeros(outputs)])
        inputs = outputs
    weights[-1][0] *= 0.01
    return quantise(weights, rng.integers(-64, 64, (_BATCH, WINDOW_STEPS, FEATURES), np.int8), rng)


def fit(
    start: Cnn, examples: Sequence[Examples], effort: Effort, rng: np.random.Generator, tick: Tick, loyalty: float = 0
) -> Cnn:
    seen = _joined(examples)
    if len(seen.windows) < _BATCH:
        return start
    return quantise(in_floats(start, seen, effort, rng, tick, loyalty), seen.windows, rng)


def in_floats(
    start: Cnn, examples: Examples, effort: Effort, rng: np.random.Generator, tick: Tick, loyalty: float = 0
) -> Weights:
    """MAP, under a Gaussian prior about zero. A `loyalty` holds the outputs near those of `start`."""
    (windows, targets), teacher = examples, start.executor()

    def loss(weights: Weights) -> Any:
        rows = rng.integers(len(windows), size=_BATCH)
        size = sum(anp.sum(kernel**2) for kernel, _ in weights)
        outputs = activations(weights, windows[rows])[-1][:, 0]
        strayed = anp.mean((outputs - teacher(windows[rows]) * OUTPUT_SCALE) ** 2) if loyalty else 0
        return _misfit(outputs, targets[rows]) + effort.stiffness / 2 * size + loyalty * strayed

    weights: Weights = minimise(loss, dequantise(start), effort.iterations, effort.rate, tick)
    return weights


def misfit(cnn: Cnn, examples: Sequence[Examples]) -> float:
    """The training loss, of the int8 network as the gateway runs it. Lower is better."""
    windows, targets = _joined(examples)
    rows = slice(None, None, 1 + len(windows) // _CHECK_EXAMPLES)
    return float(_misfit(cnn.executor()(windows[rows].copy()) * OUTPUT_SCALE, targets[rows])) if len(windows) else 0.0


def activations(weights: Weights, windows: Ints) -> list[Any]:
    signals = [windows * np.float32(INPUT_SCALE)]
    for depth, ((kernel, bias), (outputs, _)) in enumerate(zip(weights, _LAYERS, strict=True), 1):
        flat = kernel.reshape(outputs, -1).T.astype(np.float32)
        sums = anp.dot(signals[-1].reshape(-1, len(flat)), flat) + bias.astype(np.float32)
        signals.append((sums if depth == len(_LAYERS) else sums * (sums > 0)).reshape(len(windows), -1, outputs))
    return signals[1:]


def dequantise(cnn: Cnn) -> Weights:
    return [
        [
            layer.weights * layer.weight_scales[:, None, None].astype(float),
            layer.bias * layer.weight_scales * layer.input_scale,
        ]
        for layer in cnn.layers
    ]


def _joined(examples: Sequence[Examples]) -> Examples:
    return Examples._make(map(np.concatenate, zip(*examples, strict=True)))


def _misfit(outputs: Any, targets: Floats) -> Any:
    """The negative log-likelihood under a Laplace distribution, whose best shift is the median."""
    shift, log_spread = outputs[:, 0::2], outputs[:, 1::2]
    # The constant stops a sensor that never changes from driving the spread to nothing.
    error = anp.sqrt((np.nan_to_num(targets) - shift) ** 2 + 0.03**2)
    return anp.mean(np.isfinite(targets) * (error * anp.exp(-log_spread) + log_spread))


def quantise(weights: Weights, windows: Ints, rng: np.random.Generator) -> Cnn:
    """Each layer gets the range that a sample of the windows needs."""
    layers, input_scale = [], INPUT_SCALE
    signals = activations(weights, windows[rng.integers(len(windows), size=_CHECK_EXAMPLES)])
    for depth, ((kernel, bias), signal) in enumerate(zip(weights, signals, strict=True), 1):
        top = max(np.quantile(signal, 0.9999), 1e-3)
        output_scale = OUTPUT_SCALE if depth == len(_LAYERS) else float(np.float32(top / 255))
        scales = (np.maximum(np.abs(kernel).max(axis=(1, 2)), 1e-3) / 127).astype(np.float32)
        whole_kernel = np.rint(kernel / scales[:, None, None]).astype(np.int8)
        whole_bias = np.rint(bias / (scales * input_scale)).astype(np.int32)
        layers.append(Layer(whole_kernel, whole_bias, scales, input_scale, output_scale))
        input_scale = output_scale
    return Cnn(tuple(layers), write_tflite(layers, WINDOW_STEPS))
