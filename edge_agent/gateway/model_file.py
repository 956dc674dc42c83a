"""Model bundles on disk."""

from importlib.resources import files
from pathlib import Path

from edge_agent.core.bundle import MAX_BYTES, Bundle, from_bytes
from edge_agent.core.errors import InputError

MODELS = Path(str(files("edge_agent.models")))


def load_bundle(path: Path | None) -> Bundle:
    """The bundle in a file, or the default one."""
    path = path or MODELS / "default.model"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"larger than any model ({MAX_BYTES >> 20} MB)")
        return from_bytes(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: cannot read the model: {error.strerror}") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
