"""What certainty costs in the kitchen of models/kitchen.toml, with and without memory and selection.

    python benchmarks/kitchen.py [--steps 3000] [--entropy 0.25]

Days are drawn from the network itself, and every method gets the same readings. The sensors go straight to the
hypothesis, with no flags and no sleep cap, so that the figures are those of the selection alone.
"""

import argparse
import tomllib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_agent.core.channel import Channel
from edge_agent.core.fixed import COST_ONE_BIT
from edge_agent.core.fleet import Fleet
from edge_agent.core.hidden_node import HiddenNode
from edge_agent.core.hypothesis import Sight
from edge_agent.core.question import Question
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import MODELS
from edge_agent.lab.compiler import compile_network

STEP_S = 20
COSTS = {"video_position": 10, "video_table": 10, "motion": 1, "chair": 1, "cutlery_tag": 2, "sound": 4}
NETWORK = compile_network(tomllib.loads((MODELS / "kitchen.toml").read_text("utf-8")))
CHANNELS = [Channel(node.name, cost=COSTS[node.name]) for node in NETWORK.observed]
QUESTION = Question(NETWORK, "activity")


class Score(NamedTuple):
    cost: float  # per step
    entropy: float
    accuracy: float
    lag_steps: float  # from a change until the new state is the likeliest, or has ended


def drawn(steps, seed):
    """The activity and every sensor's reading, at each step."""
    rng, moves = np.random.default_rng(seed), transition()
    state, activities, readings = int(NETWORK.initial.argmin()), [], []
    for _ in range(steps):
        state = rng.choice(len(moves), p=moves[state])
        activity, rest = divmod(state, len(moves) // len(QUESTION.states))
        activities.append(activity)
        readings.append([rng.choice(len(each), p=shares(each[:, activity, rest])) for each in QUESTION.likelihoods])
    return np.array(activities), np.array(readings, float)


def transition():
    return shares(NETWORK.slice_costs(QUESTION.unseen[None], np.array([1000 * STEP_S], np.int64))[0])


def shares(costs):
    p = 2.0 ** (-costs / COST_ONE_BIT)
    return p / p.sum(axis=-1, keepdims=True)


def score(activities, readings, schedule, static=False):
    """The static network starts each step from the long-run distribution, which is the best prior it could have."""
    node = HiddenNode(NETWORK, "activity", schedule, CHANNELS, Fleet(CHANNELS))
    long_run = np.rint(-np.log2(np.linalg.matrix_power(transition(), 1 << 14)[0]) * COST_ONE_BIT).astype(np.int64)
    nobody, spent, entropies, guesses = np.zeros(len(CHANNELS), bool), [], [], []
    for values in readings:
        if static:
            node.costs = long_run
        node.advance(STEP_S)
        read = nobody.copy() if schedule.entropy else ~nobody
        sight, rounds = Sight(values, values, values, read, nobody), 0  # it sees only what is `read`
        while not read.all() and (devices := node.next_devices(sight, read, nobody, rounds)):
            read[devices], rounds = True, rounds + 1
        belief = node.belief(sight, ())
        node.accept(sight)
        spent.append(read @ [channel.cost for channel in CHANNELS])
        entropies.append(belief.entropy)
        guesses.append(np.argmax(list(belief.p.values())))
    right = np.array(guesses) == activities
    spells = np.split(right, np.flatnonzero(np.diff(activities)) + 1)[1:]
    lag_steps = np.mean([np.r_[spell, True].argmax() for spell in spells])
    return Score(np.mean(spent), np.mean(entropies), right.mean(), lag_steps)


def methods(entropy):
    """By name: the schedule, and whether the network is static."""
    full = Schedule(hypothesis="activity", entropy=entropy)
    bare = replace(full, change_entropy=1, sequential=False)
    return {
        "static, all sensors": (Schedule(), True),
        "DBN, all sensors": (Schedule(), False),
        "static, selected": (bare, True),
        "static, selected, sequential": (replace(bare, sequential=True), True),
        "DBN, selected": (bare, False),
        "DBN, selected, sequential": (replace(bare, sequential=True), False),
        "DBN, selected, change-seeking": (replace(full, sequential=False), False),
        "DBN, selected, sequential, change-seeking": (full, False),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--entropy", type=float, default=0.25)
    args = parser.parse_args()
    activities, readings = drawn(args.steps, seed=0)
    print(f"{args.steps} steps of {STEP_S} s, with {np.count_nonzero(np.diff(activities))} changes of activity\n")
    print("| Method | Cost per step | Mean entropy | Accuracy | Steps to see a change |\n|---|---|---|---|---|")
    for name, (schedule, static) in methods(args.entropy).items():
        cost, entropy, accuracy, lag_steps = score(activities, readings, schedule, static)
        print(f"| {name} | {cost:.1f} | {entropy:.3f} | {accuracy:.1%} | {lag_steps:.1f} |", flush=True)


if __name__ == "__main__":
    main()
