import platform

import numpy as np
import pytest
import tflite

from edge_agent.core import cnn
from edge_agent.core.imputer import OUTPUT_SCALE
from edge_agent.core.schedule import Schedule
from edge_agent.core.signs import FEATURES, WINDOW_STEPS
from edge_agent.gateway.model_file import load_bundle
from edge_agent.lab import fit_imputer
from edge_agent.lab.fit_perceptron import Effort
from edge_agent.simulation.reefer import reefer

BUNDLE = load_bundle(None)


@pytest.fixture(scope="module")
def examples():
    history = reefer(np.random.default_rng(0), 1000).history
    return fit_imputer.collect(BUNDLE, history, Schedule(duty=0.25), lambda: None)


@pytest.fixture
def runtime():
    if not (interpreter := cnn.find_interpreter()):
        pytest.skip("no TFLite runtime: pip install ai-edge-litert")
    return cnn.RuntimeExecutor(interpreter, BUNDLE.cnn.tflite)


def test_the_file_is_a_tflite_model_of_integer_convolutions():
    model = tflite.Model.GetRootAs(BUNDLE.cnn.tflite)
    graph = model.Subgraphs(0)
    assert tflite.Model.ModelBufferHasIdentifier(BUNDLE.cnn.tflite, 0)
    assert [model.OperatorCodes(i).BuiltinCode() for i in range(model.OperatorCodesLength())] == [
        tflite.BuiltinOperator.CONV_2D
    ]
    assert {graph.Tensors(i).Type() for i in range(graph.TensorsLength())} == {
        tflite.TensorType.INT8,
        tflite.TensorType.INT32,
    }


def test_numpy_agrees_with_the_runtime(runtime, examples):
    allowed_lsb = 0 if platform.machine() == "x86_64" else 5  # other kernels may round once, not twice
    noise = np.random.default_rng(0).integers(-128, 128, (5000, WINDOW_STEPS, FEATURES), np.int8)
    for windows in (examples.windows, noise, noise[:1]):
        ours, theirs = cnn.NumpyExecutor(BUNDLE.cnn.layers)(windows), runtime(windows)
        assert ours.dtype == theirs.dtype == np.int8
        assert np.abs(ours.astype(int) - theirs).max() <= allowed_lsb


def test_the_runtime_is_used_where_there_is_one_and_numpy_elsewhere(runtime, monkeypatch):
    assert isinstance(BUNDLE.cnn.executor(), cnn.RuntimeExecutor)
    monkeypatch.setattr(cnn, "find_interpreter", lambda: None)
    assert isinstance(BUNDLE.cnn.executor(), cnn.NumpyExecutor)


def test_integers_follow_the_float_network(examples):
    floats = fit_imputer.activations(fit_imputer.dequantise(BUNDLE.cnn), examples.windows)[-1][:, 0]
    integers = cnn.NumpyExecutor(BUNDLE.cnn.layers)(examples.windows) * OUTPUT_SCALE
    assert floats.std(axis=0).min() > 0.1
    assert np.abs(floats - integers).mean() < OUTPUT_SCALE


def test_quantising_costs_under_three_percent(examples):
    rng = np.random.default_rng(0)
    weights = fit_imputer.in_floats(BUNDLE.cnn, examples, Effort(100, 0.002), rng, lambda: None)
    floats = fit_imputer.activations(weights, examples.windows)[-1][:, 0]
    integers = fit_imputer.quantise(weights, examples.windows, rng).executor()(examples.windows) * OUTPUT_SCALE
    exact, rounded = (np.nanmean(np.abs(examples.targets - each[:, 0::2])) for each in (floats, integers))
    assert rounded < 1.03 * exact
    assert np.abs(floats - integers)[:, 1::2].mean() < 0.03  # of the bars, since these are logarithms


def test_training_from_nothing_lowers_the_loss_on_unseen_steps(examples):
    rng = np.random.default_rng(0)
    seen, unseen = (
        fit_imputer.Examples(*(part[rows] for part in examples)) for rows in (slice(6000), slice(6000, 7500))
    )
    start = fit_imputer.untrained(rng)
    trained = fit_imputer.fit(start, [seen], Effort(300, 0.003, 3e-3), rng, lambda: None)
    assert fit_imputer.misfit(trained, [unseen]) < fit_imputer.misfit(start, [unseen]) - 0.02
