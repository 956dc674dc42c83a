"""The integer selection, against pyAgrum and against exhaustive search."""

import hashlib
from itertools import chain, combinations, product

import numpy as np
import pyagrum
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core import selection
from edge_agent.core.dbn import MISSING
from edge_agent.core.fixed import COST_ONE_BIT, ONE_Q30, costs_of
from edge_agent.core.question import Question
from edge_agent.core.selection import Option, even_odds, expected_entropy, for_certainty, for_change, lossy
from edge_agent.lab.compiler import compile_network

HOUR_MS = 3_600_000


def costs(p):
    return np.rint(-np.log2(np.maximum(p, 1e-30)) * COST_ONE_BIT).astype(np.int64)


def share(number):
    return round(number * COST_ONE_BIT)


def subsets(items):
    return chain.from_iterable(combinations(items, size) for size in range(len(items) + 1))


def random_network(rng, sensors):
    """The hypothesis is not the first node, and some sensors see it only through another."""
    sizes = {"other": int(rng.integers(2, 4)), "asked": int(rng.integers(2, 5))}

    def node(size, parents, sharpness):
        table = rng.dirichlet([sharpness] * size, [sizes[name] for name in parents]) + 1e-3
        table /= table.sum(axis=-1, keepdims=True)
        return {"states": list("abcd"[:size]), "parents": parents, "table": table.tolist()}

    return {
        "other": node(sizes["other"], ["asked"], 0.5) | {"hidden": True},
        "asked": node(sizes["asked"], [], 3) | {"hidden": True},
        **{
            f"s{index}": node(int(rng.integers(2, 4)), [["asked"], ["other"], ["asked", "other"]][index % 3], 0.3)
            for index in range(sensors)
        },
    }


def oracle_joint(declaration, sensors):
    """[outcome, state of the hypothesis]"""
    net = pyagrum.BayesNet()
    for name, node in declaration.items():
        net.add(pyagrum.RangeVariable(name, "", 0, len(node["states"]) - 1))
    for name, node in declaration.items():
        for parent in reversed(node["parents"]):
            net.addArc(parent, name)
        net.cpt(name).fillWith(np.ravel(node["table"]).tolist())
    inference, rows = pyagrum.LazyPropagation(net), []
    for outcome in product(*(range(len(declaration[f"s{index}"]["states"])) for index in sensors)):
        inference.setEvidence({f"s{index}": state for index, state in zip(sensors, outcome, strict=True)})
        rows.append(inference.posterior("asked").toarray() * (inference.evidenceProbability() if sensors else 1))
    return np.array(rows)


def entropies(joint):
    posterior = joint / joint.sum(axis=1, keepdims=True)
    return -(posterior * np.log(posterior)).sum(axis=1) / np.log(joint.shape[1])


def case(seed, sensors=3):
    rng = np.random.default_rng(seed)
    declaration = random_network(rng, sensors)
    return rng, declaration, Question(compile_network(declaration), "asked")


@given(st.integers(1, ONE_Q30) | st.integers(1, 2000))
def test_a_probability_becomes_its_cost(p_q30):
    assert costs_of(np.array([p_q30]))[0] / COST_ONE_BIT == pytest.approx(30 - np.log2(p_q30), abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_equation_1_agrees_with_pyagrum(seed):
    _, declaration, question = case(seed)
    for sensors in subsets(range(3)):
        joint = oracle_joint(declaration, sensors)
        found = expected_entropy(question.static, [question.likelihoods[index] for index in sensors])
        assert found / COST_ONE_BIT == pytest.approx(joint.sum(axis=1) @ entropies(joint), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_equations_2_and_3_agree_with_pyagrum(seed):
    _, declaration, question = case(seed)
    joint = oracle_joint(declaration, range(3))
    prior = joint.sum(axis=0)
    likeliest = int(prior.argmax())
    weights = np.where(np.arange(len(prior)) == likeliest, 0, prior / (1 - prior[likeliest]))
    given_truth = entropies(joint) @ (joint / prior)
    found = expected_entropy(question.static, question.likelihoods, unless=likeliest)
    assert found / COST_ONE_BIT == pytest.approx(weights @ given_truth, abs=1e-3)

    evened = joint / prior * (weights + (weights == 0)) / 2
    found = expected_entropy(even_odds(question.static, question.static)[0], question.likelihoods, unless=likeliest)
    assert found / COST_ONE_BIT == pytest.approx(weights @ (entropies(evened) @ (joint / prior)), abs=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_equation_4_is_the_sum_over_the_subsets_that_arrive(seed):
    rng, declaration, question = case(seed)
    lost, exact = rng.uniform(0.02, 0.98, 3), 0
    for arrived in subsets(range(3)):
        joint = oracle_joint(declaration, arrived)
        exact += np.where(np.isin(range(3), arrived), 1 - lost, lost).prod() * (joint.sum(axis=1) @ entropies(joint))
    sensors = [lossy(each, round(q * ONE_Q30)) for each, q in zip(question.likelihoods, lost, strict=True)]
    assert expected_entropy(question.static, sensors) / COST_ONE_BIT == pytest.approx(exact, abs=1e-3)


def test_greedy_selection_is_close_to_exhaustive_search():
    ratios = []
    for seed in range(60):
        rng, _, question = case(seed, sensors=6)
        options = [Option(each, int(rng.integers(1, 11))) for each in question.likelihoods]
        left = {
            picks: expected_entropy(question.static, [options[index].likelihood for index in picks])
            for picks in subsets(range(6))
        }
        threshold = round(np.interp(rng.uniform(0.1, 0.9), (0, 1), (min(left.values()), left[()])))
        least = min(sum(options[index].price for index in picks) for picks in left if left[picks] <= threshold)
        plan = for_certainty(question.static, options, threshold)
        assert plan.entropy == left[tuple(sorted(plan.picks))] <= threshold
        ratios.append(sum(options[index].price for index in plan.picks) / least)
    assert np.mean(np.array(ratios) == 1) > 0.8
    assert np.mean(ratios) < 1.03
    assert max(ratios) < 1.5


def witness(error):
    return costs(np.array([[1 - error, error], [error, 1 - error]]))[:, :, None]


EVEN, SURE = costs(np.array([[0.5], [0.5]])), costs(np.array([[0.999], [0.001]]))


def test_nothing_is_read_for_a_hypothesis_that_is_certain_enough():
    assert for_certainty(SURE, [Option(witness(0.01), 1)], share(0.2)).picks == []


def test_a_lossy_sensor_gives_way_to_a_dearer_one():
    for p_lost, picks in ((0, [0]), (0.5, [1])):
        options = [Option(lossy(witness(0.01), round(p_lost * ONE_Q30)), 1), Option(witness(0.01), 3)]
        assert for_certainty(EVEN, options, share(0.2)).picks == picks


def test_out_of_reach_all_that_helps_is_read_and_nothing_else():
    plan = for_certainty(EVEN, [Option(witness(error), 1) for error in (0.3, 0.5, 0.2)], share(0.01))
    assert plan.picks == [2, 0]
    assert plan.entropy > share(0.5)


def test_two_sensors_that_tell_only_together_are_found():
    key = np.array([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])
    cipher = np.array([np.eye(2), 1 - np.eye(2)])
    plan = for_certainty(costs(np.full((2, 2), 0.25)), [Option(costs(key), 1), Option(costs(cipher), 1)], share(0.1))
    assert sorted(plan.picks) == [0, 1]


def test_change_seeking_reads_the_sensor_that_would_show_a_change():
    blind, telling = witness(0.5), witness(0.03)
    # As printed, the rule would prefer to read nothing.
    assert expected_entropy(SURE, [], unless=0) < expected_entropy(SURE, [telling], unless=0)
    options = [Option(blind, 1), Option(telling, 5), Option(telling, 9)]
    assert for_change(SURE, EVEN, options, share(0.5)).picks == [1]
    assert for_change(SURE, EVEN, options, share(1)).picks == []


def test_the_work_is_bounded_however_many_sensors_there_are(monkeypatch):
    cells = []

    def counted(prior, likelihoods):
        cells.append(prior.size * np.prod([len(each) for each in likelihoods]))
        return expected_entropy(prior, likelihoods)

    monkeypatch.setattr(selection, "expected_entropy", counted)
    weak = np.repeat(witness(0.4), 4, axis=0) + 2 * COST_ONE_BIT
    plan = for_certainty(EVEN, [Option(weak, 1)] * 200, share(0.01))
    assert len(plan.picks) == 5
    assert max(cells) <= selection.MAX_CELLS
    assert len(cells) < 200 + selection.MAX_OPTIONS**2


def test_the_entropies_have_the_same_bits_everywhere():
    numbers = np.arange(1, 37, dtype=np.int64) ** 5 % 1009 * 100_000
    prior, sensors = numbers[:6].reshape(3, 2), list(numbers[6:].reshape(5, 1, 3, 2).repeat(2, axis=1))
    sensors = [lossy(each + np.array([0, 1])[:, None, None] * prior, ONE_Q30 // 5) for each in sensors]
    found = [expected_entropy(prior, sensors[:count], unless) for count in range(6) for unless in (None, 1)]
    assert hashlib.sha256(repr(found).encode()).hexdigest()[:16] == "7ae450ce14ca4457"


def chain_of(rates_per_hour):
    states = list("abc"[: len(rates_per_hour)])
    node = {"hidden": True, "states": states, "previous": ["x"], "rates_per_hour": rates_per_hour}
    network = compile_network({"x": node, "y": {"states": ["a", "b"], "table": [1, 1]}})
    return lambda ms: 2.0 ** (-network.slice_costs(np.array([[MISSING]]), np.array([ms]))[0] / COST_ONE_BIT)


def rescaled(table, ratio):
    """The paper's rule: staying is raised to the ratio of the intervals, and leaving keeps its proportions."""
    stay = table.diagonal()
    return (table - np.diag(stay)) * ((1 - stay**ratio) / (1 - stay))[:, None] + np.diag(stay**ratio)


def test_the_papers_rescaling_is_exact_where_no_step_holds_two_moves():
    transition = chain_of([[0, 0.5, 0.2], [0, 0, 0], [0, 0, 0]])
    with np.errstate(divide="ignore", invalid="ignore"):
        for ratio in (0.01, 0.3, 5):
            assert rescaled(transition(HOUR_MS), ratio)[0] == pytest.approx(transition(round(ratio * HOUR_MS))[0], 2e-3)


def test_elsewhere_it_holds_for_short_intervals_and_only_the_exponential_composes():
    transition = chain_of([[0, 2, 0], [4, 0, 3], [0, 3, 0]])
    assert rescaled(transition(10_000), 0.1) == pytest.approx(transition(1000), abs=2e-5)
    half = transition(HOUR_MS // 2)
    assert half @ half == pytest.approx(transition(HOUR_MS), abs=1e-3)
    assert np.abs(rescaled(half, 2) - half @ half).max() > 0.1
