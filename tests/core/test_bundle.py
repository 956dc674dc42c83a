import hashlib
import io
import struct
import tomllib
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from driving import BUNDLE, cold_room, gather, site
from hypothesis import given
from hypothesis import strategies as st

from edge_agent.core.bundle import from_bytes, to_bytes
from edge_agent.core.engine import Engine
from edge_agent.core.errors import InputError
from edge_agent.core.perceptron import Perceptron
from edge_agent.core.quality import OBSERVED
from edge_agent.core.schedule import Schedule
from edge_agent.gateway.model_file import MODELS, load_bundle
from edge_agent.lab.compiler import compile_network
from edge_agent.lab.default_bundle import build, untrained_bundle
from edge_agent.lab.replay import replay
from edge_agent.simulation.river import river

DATA = (MODELS / "default.model").read_bytes()
HEADER = 52


def members(data):
    with zipfile.ZipFile(io.BytesIO(data[HEADER:])) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def resealed(changes):
    """The default bundle with some members changed, and a checksum that fits."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (members(DATA) | changes).items():
            archive.writestr(name, data)
    return DATA[:20] + hashlib.sha256(packed.getvalue()).digest() + packed.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_bundle_survives_the_round_trip():
    assert members(to_bytes(from_bytes(DATA))) == members(DATA)


@given(st.integers(0, 60) | st.integers(0, len(DATA) - 1), st.integers(1, 255))
def test_any_changed_byte_or_cut_is_refused(place, flip):
    for damaged in (DATA[:place], DATA[:place] + bytes([DATA[place] ^ flip]) + DATA[place + 1 :]):
        with pytest.raises(InputError):
            from_bytes(damaged)


def test_a_newer_format_says_to_upgrade():
    with pytest.raises(InputError, match=r"format 2 .* upgrade"):
        from_bytes(DATA[:16] + struct.pack("<I", 2) + DATA[20:])


@pytest.mark.parametrize(
    "changes",
    [
        {"manifest.json": b"[]"},
        {"manifest.json": b"{"},
        {"quality/table.npy": npy(np.array([{"a": 1}], object))},
        {"quality/table.npy": npy(np.zeros((3, 4, 4), np.int32))},
        {"quality/table.npy": b""},
        {"cnn/0/bias.npy": npy(np.zeros(3, np.int32))},
        {"pattern/0.npy": npy(np.zeros((3, 64), np.float32))},
        {"wear/1.npy": npy(np.full((33, 1), np.nan, np.float32))},
        {"outliers/members.npy": npy(np.zeros((1, 2), np.int32))},
        {"imputer.tflite": b"not a model"},
        {"padding": bytes(65 << 20)},
    ],
    ids=[
        "list",
        "cut json",
        "pickle",
        "short table",
        "empty array",
        "wrong bias",
        "narrow pattern",
        "wear of NaN",
        "stray voters",
        "bad tflite",
        "bomb",
    ],
)
def test_nonsense_under_a_good_checksum_is_refused(changes, tmp_path):
    (tmp_path / "site.model").write_bytes(resealed(changes))
    with pytest.raises(InputError, match=r"site\.model: the model"):
        load_bundle(tmp_path / "site.model")


def test_the_default_bundle_is_built_from_the_declarations_beside_it():
    shipped, declared = load_bundle(None), tomllib.loads((MODELS / "quality.toml").read_text("utf-8"))

    def structure(declaration):
        learnt = ("table", "log_mean", "log_sd", "worth", "weight", "adjust")
        return {name: fields | dict.fromkeys(learnt) for name, fields in declaration.items()}

    assert structure(shipped.declaration) == structure(declared)
    assert tuple(node.name for node in shipped.network.observed) == OBSERVED
    assert np.abs(compile_network(shipped.declaration).table - shipped.network.table).max() < 20_000  # of 2**24 a bit
    assert shipped.quantities == untrained_bundle(np.random.default_rng(0)).quantities


def test_a_pattern_for_sleep_is_kept_and_used_only_while_sensors_sleep():
    last = BUNDLE.pattern.layers[-1].copy()
    last[-1, 0] += 100
    suspicious = replace(BUNDLE, sleep_pattern=Perceptron((*BUNDLE.pattern.layers[:-1], last)))
    bundle, history = from_bytes(to_bytes(suspicious)), site(cold_room(60, 3))
    awake, asleep = (gather(replay(Engine(bundle, history.channels, Schedule(duty)), history)) for duty in (1, 0.5))
    assert not awake.bad.any()
    assert asleep.bad.any()


def test_the_recipe_for_the_default_bundle_runs_and_repeats():
    records = [river(np.random.default_rng(0), 2000, 900).history]
    first, second = (to_bytes(build(records, lambda *_: lambda: None, share=0.02)) for _ in range(2))
    assert first == second
    assert (
        from_bytes(first).declaration["residual"] != untrained_bundle(np.random.default_rng(0)).declaration["residual"]
    )
