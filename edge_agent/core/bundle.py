"""A model bundle, and its bytes: a magic line, a version, a SHA-256, then a zip of plain arrays.

Nothing in it is pickled or executed. The checksum guards against damage, not against forgery.
"""

import hashlib
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from edge_agent.core import symptoms
from edge_agent.core.channel import Channel
from edge_agent.core.cnn import Cnn, Layer, NumpyExecutor
from edge_agent.core.dbn import Network, Node
from edge_agent.core.errors import InputError
from edge_agent.core.imputer import OUTPUTS
from edge_agent.core.memory import Snapshot, restore
from edge_agent.core.outliers import Ensemble
from edge_agent.core.perceptron import Perceptron
from edge_agent.core.profile import Profile
from edge_agent.core.quality import OBSERVED
from edge_agent.core.quantity import Quantities, Quantity
from edge_agent.core.question import Question
from edge_agent.core.signs import FEATURES, WINDOW_STEPS
from edge_agent.core.wear import WEAR_FEATURES

FORMAT_VERSION = 1
MAX_BYTES = 64 << 20  # packed or unpacked; 512 channels need about 35 MB

_MAGIC = b"edge-agent model"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sI32s")
_NETWORK_ARRAYS = ("initial", "table", "strides", "offsets", "knots_ms")
_LAYER_ARRAYS = ("weights", "bias", "weight_scales")
_LAYER_NUMBERS = ("input_scale", "output_scale")
_ENSEMBLE_ARRAYS = tuple(each.name for each in fields(Ensemble))


@dataclass(frozen=True)
class Bundle:
    network: Network
    declaration: Mapping[str, Any]  # what the network was compiled from, for further training
    pattern: Perceptron  # on a reading's symptoms
    wear: Perceptron  # on a conductivity cell's trends
    cnn: Cnn
    quantities: Mapping[str, Quantity]  # by unit
    profile: Snapshot  # a site's channels and habits; the default bundle has none
    ensemble: Ensemble = field(default_factory=Ensemble.empty)  # over the profile's channels
    least_p_flagged: float = 0.5  # the p_bad from which a reading gets flag 3 or 4
    own_network: Network | None = None  # the user's, whose hidden nodes can be the hypothesis
    sleep_pattern: Perceptron | None = None  # in place of `pattern` while sensors sleep

    def for_schedule(self, sleeps: bool) -> Self:
        return replace(self, pattern=self.sleep_pattern) if sleeps and self.sleep_pattern else self

    def without_site(self) -> Self:
        return replace(self, profile=Snapshot((), {}), ensemble=Ensemble.empty())

    def check_units(self, channels: Sequence[Channel]) -> None:
        for channel, trained in zip(channels, self._trained(channels), strict=True):
            if trained and trained.unit != channel.unit:
                raise InputError(f"the model was trained on {trained.heading!r}, not {channel.heading!r}")

    def strangers(self, channels: Sequence[Channel]) -> list[str]:
        """The channels that a site's bundle was not trained on."""
        pairs = zip(channels, self._trained(channels), strict=True)
        return [channel.name for channel, trained in pairs if self.profile.headings and not trained]

    def _trained(self, channels: Sequence[Channel]) -> list[Channel | None]:
        by_name = {channel.name.casefold(): channel for channel in map(Channel.parse, self.profile.headings)}
        return [by_name.get(channel.name.casefold()) for channel in channels]


def to_bytes(bundle: Bundle) -> bytes:
    network, layers = bundle.network, bundle.cnn.layers
    perceptrons = {"pattern": bundle.pattern, "wear": bundle.wear}
    perceptrons |= {"sleep_pattern": bundle.sleep_pattern} if bundle.sleep_pattern else {}
    manifest = {
        **_nodes(network),
        "declaration": bundle.declaration,
        "layers": [{name: getattr(layer, name) for name in _LAYER_NUMBERS} for layer in layers],
        "depths": {name: len(each.layers) for name, each in perceptrons.items()},
        "least_p_flagged": bundle.least_p_flagged,
        "quantities": {unit: asdict(quantity) for unit, quantity in bundle.quantities.items()},
        "channels": bundle.profile.headings,
        "profile": list(bundle.profile.arrays),
    }
    arrays = {f"quality/{name}": getattr(network, name) for name in _NETWORK_ARRAYS}
    if bundle.own_network:
        manifest["own"] = _nodes(bundle.own_network)
        arrays |= {f"own/{name}": getattr(bundle.own_network, name) for name in _NETWORK_ARRAYS}
    arrays |= {f"cnn/{i}/{name}": getattr(layer, name) for i, layer in enumerate(layers) for name in _LAYER_ARRAYS}
    arrays |= {f"profile/{name}": array for name, array in bundle.profile.arrays.items()}
    arrays |= {f"{name}/{i}": layer for name, each in perceptrons.items() for i, layer in enumerate(each.layers)}
    arrays |= {f"outliers/{name}": getattr(bundle.ensemble, name) for name in _ENSEMBLE_ARRAYS}
    members = {"manifest.json": json.dumps(manifest).encode(), "imputer.tflite": bundle.cnn.tflite}
    for name, array in arrays.items():
        np.save(member := io.BytesIO(), array, allow_pickle=False)
        members[f"{name}.npy"] = member.getvalue()

    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # undated: equal bundles, equal bytes
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(packed.getvalue()).digest()) + packed.getvalue()


def from_bytes(data: bytes) -> Bundle:
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise InputError("not a model bundle; make one with `edge-agent train`")
    _, version, digest = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise InputError(
            f"model format {version} is unknown to this edge-agent, which reads {FORMAT_VERSION}; upgrade it"
        )
    if hashlib.sha256(packed := data[_HEADER.size :]).digest() != digest:
        raise InputError("the model is damaged or cut short (wrong checksum); copy it again")
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise InputError(f"the model unpacks to more than {MAX_BYTES >> 20} MB")
            bundle = _unpack(archive)
        _try_out(bundle)
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"the model is malformed ({error}); train it again") from error
    return bundle


def _nodes(network: Network) -> dict[str, Any]:
    return {"hidden": list(map(asdict, network.hidden)), "observed": list(map(asdict, network.observed))}


def _try_out(bundle: Bundle) -> None:
    """Fail now, and not at sea when a rare table entry is first needed."""
    network = bundle.network
    if tuple(node.name for node in network.observed) != OBSERVED or network.state_count != 4:
        raise ValueError("its quality network has other nodes")
    for each in filter(None, (network, bundle.own_network)):
        last_states = np.array([[len(node.states) - 1 for node in each.observed]], np.int64)
        each.step(each.start(1), last_states, each.knots_ms[-1:])
    if bundle.own_network:
        Question(bundle.own_network, bundle.own_network.hidden[0].name)
    for execute in (NumpyExecutor(bundle.cnn.layers), bundle.cnn.executor()):
        execute(np.zeros((1, WINDOW_STEPS, FEATURES), np.int8)).reshape(OUTPUTS)
    channels = [Channel.parse(heading) for heading in bundle.profile.headings]
    restore(Profile.blank(Quantities(bundle.quantities, channels)), channels, bundle.profile)
    bundle.ensemble.votes(np.full(len(channels), np.nan))
    patterns, features = (
        (bundle.pattern, bundle.sleep_pattern or bundle.pattern),
        np.ones((1, symptoms.FEATURES), np.int8),
    )
    likeness = np.array([pattern(features) for pattern in patterns]).reshape(2, 1 + len(symptoms.REASONS))
    if not np.isfinite(likeness + bundle.wear(np.ones((1, WEAR_FEATURES), np.int8)).item()).all():
        raise ValueError("its learnt tests give no numbers")
    if not 0 < bundle.least_p_flagged <= 0.5:
        raise ValueError("its least p_bad for a flag is out of range")


def _unpack(archive: zipfile.ZipFile) -> Bundle:
    def arrays(folder: str, names: Iterable[str]) -> dict[str, Any]:
        return {name: np.load(archive.open(f"{folder}/{name}.npy"), allow_pickle=False) for name in names}

    def network(folder: str, listed: Mapping[str, Any]) -> Network:
        hidden, observed = (
            tuple(Node(node["name"], tuple(node["states"]), tuple(node["edges"])) for node in listed[kind])
            for kind in ("hidden", "observed")
        )
        return Network(hidden, observed, **arrays(folder, _NETWORK_ARRAYS))

    def perceptron(name: str) -> Perceptron:
        return Perceptron(tuple(arrays(name, map(str, range(manifest["depths"][name]))).values()))

    manifest = json.loads(archive.read("manifest.json"))
    layers = (Layer(**arrays(f"cnn/{i}", _LAYER_ARRAYS), **numbers) for i, numbers in enumerate(manifest["layers"]))
    return Bundle(
        network("quality", manifest),
        manifest["declaration"],
        perceptron("pattern"),
        perceptron("wear"),
        Cnn(tuple(layers), archive.read("imputer.tflite")),
        {unit: Quantity.from_fields(each) for unit, each in manifest["quantities"].items()},
        Snapshot(tuple(manifest["channels"]), arrays("profile", manifest["profile"])),
        Ensemble(**arrays("outliers", _ENSEMBLE_ARRAYS)),
        manifest["least_p_flagged"],
        network("own", manifest["own"]) if "own" in manifest else None,
        perceptron("sleep_pattern") if "sleep_pattern" in manifest["depths"] else None,
    )
