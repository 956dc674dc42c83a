import hashlib
import re
import tomllib

import numpy as np
import pyagrum
import pytest
from float_filter import FloatFilter

from edge_agent.core.dbn import MISSING
from edge_agent.core.errors import InputError
from edge_agent.core.fixed import ONE_Q30, probabilities_q30
from edge_agent.gateway.model_file import MODELS, load_bundle
from edge_agent.lab.compiler import compile_network

HOUR_MS = 3_600_000


def tangled():
    """Every kind of link: hidden to hidden in both slices, a cause with an effect of its own, an observed parent."""
    rng = np.random.default_rng(1)

    def table(*shape):
        return np.exp(rng.uniform(-7, 0, shape)).tolist()

    return {
        "cause": {"states": ["a", "b"], "table": table(2)},
        "hint": {"states": ["a", "b"], "parents": ["cause"], "table": table(2, 2)},
        "slow": {
            "hidden": True,
            "states": ["a", "b", "c"],
            "parents": ["cause"],
            "previous": ["slow", "fast"],
            "initial": table(3),
            "rates_per_hour": table(2, 2, 3, 3),
        },
        "fast": {
            "hidden": True,
            "states": ["a", "b"],
            "parents": ["slow"],
            "previous": ["fast"],
            "rates_per_hour": table(3, 2, 2),
        },
        "echo": {
            "hidden": True,
            "states": ["a", "b"],
            "parents": ["fast"],
            "previous": ["slow"],
            "table": table(2, 3, 2),
        },
        "first": {"edges": [0, 1], "parents": ["echo", "slow"], "table": table(2, 3, 3)},
        "second": {"edges": [0], "parents": ["first", "fast"], "previous": ["slow"], "table": table(3, 2, 3, 2)},
        "apart": {"edges": [0, 1, 2], "parents": ["fast"], "table": table(2, 4)},
    }


def switch(rate_on=0.0, rate_off=0.0, error=0.1, initial=(1, 0)):
    rates = [[0, rate_on], [rate_off, 0]]
    return {
        "state": {
            "hidden": True,
            "states": ["off", "on"],
            "previous": ["state"],
            "initial": initial,
            "rates_per_hour": rates,
        },
        "lamp": {"states": ["dark", "lit"], "parents": ["state"], "table": [[1 - error, error], [error, 1 - error]]},
    }


NETWORKS = {"tangled": tangled, "shipped": lambda: load_bundle(None).declaration}


def random_steps(network, steps, seed):
    """Spells of dense and of sparse observations, at gaps from a millisecond to a month."""
    rng = np.random.default_rng(seed)
    sizes = np.array([len(node.states) for node in network.observed])
    skew, sparsity = (
        np.repeat(rng.choice(each, (steps, 1)), 200, axis=0)[:steps] for each in ((1, 4), (0.1, 0.6, 0.99))
    )
    observations = (rng.random((steps, len(sizes))) ** skew * sizes).astype(np.int64)
    observations[rng.random(observations.shape) < sparsity] = MISSING
    return observations, rng.choice(np.exp(rng.uniform(0, np.log(720 * HOUR_MS), 150)).astype(np.int64), steps)


def integer_run(network, observations, elapsed_ms):
    belief, beliefs = network.start(1), []
    for seen, elapsed in zip(
        np.array(observations, np.int64)[:, None], np.array(elapsed_ms, np.int64)[:, None], strict=True
    ):
        belief = network.step(belief, seen, elapsed)
        beliefs.append(belief[0])
    return probabilities_q30(np.array(beliefs)) / ONE_Q30


@pytest.mark.parametrize("name", NETWORKS)
def test_posteriors_stay_within_0_002_of_floats_over_100_000_steps(name):
    declaration = NETWORKS[name]()
    network = compile_network(declaration)
    steps = random_steps(network, 100_000, seed=2)
    exact = FloatFilter(declaration).run(*steps)
    assert ((exact > 0.2) & (exact < 0.8)).any(axis=1).mean() > 0.05  # certainty would be easy to match
    assert np.abs(integer_run(network, *steps) - exact).max() < 0.002


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("seed", range(3))
def test_the_float_filter_agrees_with_pyagrum_on_the_unrolled_network(name, seed):
    oracle = FloatFilter(NETWORKS[name]())
    rng = np.random.default_rng(seed)
    observations = rng.integers(-1, [len(each.node.states) for each in oracle.observed], (5, len(oracle.observed)))
    observations[rng.random(observations.shape) < 0.3] = MISSING
    elapsed_ms = rng.integers(1, 5 * HOUR_MS, 5)
    net, evidence = pyagrum.BayesNet(), {}

    def add(each, step):
        net.add(pyagrum.RangeVariable(f"{each.node.name}{step}", "", 0, len(each.node.states) - 1))

    for each in oracle.hidden:
        add(each, 0)
        net.cpt(f"{each.node.name}0").fillWith(each.initial.tolist())
    for step, posterior in enumerate(oracle.run(observations, elapsed_ms), 1):
        for each in oracle.nodes:
            add(each, step)
        for each in oracle.nodes:
            parents = [*(f"{name}{step}" for name in each.parents), *(f"{name}{step - 1}" for name in each.previous)]
            for parent in reversed(parents):  # pyAgrum's last parent varies slowest
                net.addArc(parent, f"{each.node.name}{step}")
            net.cpt(f"{each.node.name}{step}").fillWith(oracle.table(each, elapsed_ms[step - 1]).ravel().tolist())
        seen = zip(oracle.observed, observations[step - 1].tolist(), strict=True)
        evidence |= {f"{each.node.name}{step}": state for each, state in seen if state != MISSING}
        inference = pyagrum.LazyPropagation(net)
        inference.setEvidence(evidence)
        joint = posterior.reshape([len(each.node.states) for each in oracle.hidden])
        for axis, each in enumerate(oracle.hidden):
            marginal = np.moveaxis(joint, axis, 0).reshape(len(each.node.states), -1).sum(axis=1)
            assert inference.posterior(f"{each.node.name}{step}").tolist() == pytest.approx(marginal, abs=1e-6)


def test_all_channels_at_once_give_the_bits_of_one_at_a_time():
    network = compile_network(tangled())
    observations, elapsed_ms = random_steps(network, 600, seed=3)
    together = network.step(network.start(600), observations, elapsed_ms)
    alone = [network.step(network.start(1), observations[[i]], elapsed_ms[[i]])[0] for i in range(600)]
    assert together.dtype == np.int64
    assert np.array_equal(together, alone)


def test_the_same_tables_give_the_same_bits_on_any_platform():
    shape = compile_network(tangled())

    def scrambled(count, modulus):
        return np.arange(count, dtype=np.int64) ** 2 % 1_000_003 * 2_654_435_761 % modulus

    table = scrambled(shape.table.size, 1 << 28).astype(np.int32).reshape(shape.table.shape)
    network = type(shape)(**{**vars(shape), "table": table, "initial": np.zeros(12, np.int32)})
    belief, digest = network.start(10), hashlib.sha256()
    for numbers in scrambled(200 * 10 * 6, 1 << 31).reshape(200, 10, 6):
        belief = network.step(belief, (numbers[:, :5] >> 8) % 3 - 1, numbers[:, 5])
        digest.update(belief.astype("<i8").tobytes() + probabilities_q30(belief).astype("<i8").tobytes())
    assert digest.hexdigest()[:16] == "1b87fc3007f5cc0e"


@pytest.mark.parametrize("pieces", [1, 7, 1000])
def test_transitions_follow_elapsed_time_however_it_is_cut(pieces):
    network = compile_network(switch(rate_on=0.1, rate_off=0.3))
    p_on = integer_run(network, [[MISSING]] * pieces, [7 * HOUR_MS // pieces] * pieces)[-1, 1]
    assert p_on == pytest.approx(0.25 * (1 - np.exp(-0.4 * 7)), abs=5e-4)


def test_a_transition_of_one_in_a_million_survives_and_accumulates():
    p_on = integer_run(compile_network(switch(rate_on=1e-6)), [[MISSING]] * 5000, [HOUR_MS] * 5000)[:, 1]
    assert p_on[0] == pytest.approx(1e-6, rel=0.005)
    assert p_on[-1] == pytest.approx(5e-3, rel=0.01)


def test_a_likelihood_of_one_in_a_million_survives():
    p = integer_run(compile_network(switch(error=1e-6, initial=(1, 1))), [[0], [1]], [1, 1])
    assert p[:, 1] == pytest.approx([1e-6, 0.5], rel=0.005)


def test_no_belief_locks_at_zero_even_with_declared_zeros():
    p_on = integer_run(compile_network(switch(error=0)), [[0]] * 3000 + [[1]] * 3, [1000] * 3003)[:, 1]
    assert p_on.min() > 0
    assert p_on[-1] > 0.99


def test_numbers_fall_in_their_bins_and_nan_is_missing():
    network = compile_network(tangled())
    numbers = np.full((4, 5), np.nan)
    numbers[:, 4] = -np.inf, 0, 1.5, np.inf
    assert network.discretise(numbers).tolist() == [[MISSING] * 4 + [state] for state in range(4)]


def test_wear_speeds_up_moves_to_later_states_only():
    declaration = switch(rate_on=0.1, rate_off=0.3, initial=(1, 1))
    declaration["age"] = {"edges": [10], "table": [1, 1]}
    declaration["state"] |= {"parents": ["age"], "wear": {"age": [1, 3]}}
    network = compile_network(declaration)
    settled = [integer_run(network, [[MISSING, age]], [1000 * HOUR_MS])[0, 1] for age in (0, 1, MISSING)]
    assert settled == pytest.approx([0.25, 0.5, 0.375], abs=1e-3)


def test_the_example_in_the_models_readme_compiles():
    (example,) = re.findall(r"```toml\n(.*?)```", (MODELS / "README.md").read_text("utf-8"), re.DOTALL)
    assert compile_network(tomllib.loads(example)).state_count == 2


@pytest.mark.parametrize(
    ("node", "change", "message"),
    [
        ("lamp", {"parent": ["state"]}, "unknown key 'parent'; the nearest is 'parents'"),
        ("lamp", {"parents": ["stat"]}, "lamp: its parent 'stat' is not a node"),
        ("lamp", {"table": [[1, 2, 3], [1, 2, 3]]}, "lamp: `table` has shape"),
        ("lamp", {"table": [[0, 0], [1, 1]]}, "no row of zero"),
        ("lamp", {"table": [[-1, 2], [1, 1]]}, "none negative"),
        ("lamp", {"previous": ["lamp"]}, "only hidden nodes"),
        ("lamp", {"edges": [2, 1]}, "rising"),
        ("lamp", {"edges": ["low"]}, "lamp: could not convert"),
        ("lamp", {"hidden": True}, "needs a hidden node and an observed one"),
        ("state", {"table": [[1, 0], [0, 1]]}, "needs `rates_per_hour`"),
        ("state", {"parents": ["lamp"]}, "loop"),
        ("state", {"wear": {"lamp": [1, 2]}}, "wear.lamp"),
        (
            "lamp",
            {"edges": range(99_999), "states": range(100_000), "table": [1] * 100_000, "parents": ["big"]},
            "entries",
        ),
    ],
)
def test_a_bad_declaration_names_its_cause(node, change, message):
    declaration = switch() | {"big": {"states": range(100), "table": [1] * 100, "hidden": "hidden" in change}}
    declaration[node] |= change
    with pytest.raises(InputError, match=message):
        compile_network(declaration)
