"""A wheel of the tracked files, installed far from the checkout, has all that the demo needs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout, to list the tracked files")
def test_the_demo_runs_from_an_installed_wheel(tmp_path):
    source, venv, elsewhere = tmp_path / "source", tmp_path / "venv", tmp_path / "elsewhere"
    for name in run("git", "ls-files", "-z", cwd=ROOT).stdout.split("\0"):
        if (ROOT / name).is_file():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    # By way of an sdist, so that is checked too.
    run(sys.executable, "-m", "build", "--outdir", tmp_path, cwd=source)
    [wheel] = tmp_path.glob("*.whl")
    shutil.rmtree(source)

    run(sys.executable, "-m", "venv", venv, cwd=tmp_path)
    run(venv / "bin/pip", "install", "--no-compile", f"{wheel}[demo]", cwd=tmp_path)
    elsewhere.mkdir()
    done = run(venv / "bin/edge-agent", "demo", "--steps", "80", cwd=elsewhere)
    shutil.rmtree(venv)  # pytest keeps its folders, and this one is hundreds of megabytes

    assert done.stderr == ""
    assert done.stdout.count("step 80 of 80") == 2
    for heading in ("faults caught", "false alarms", "readings saved", "error of the estimates: mean absolute"):
        assert heading in done.stdout
    assert list(elsewhere.iterdir()) == []
