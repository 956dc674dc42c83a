# Each target does its own set-up in .venv. Only Python and make are needed.

PYTHON ?= python3
BIN := .venv/bin

# Debian and Homebrew put mosquitto in sbin, which a user's PATH often lacks.
SBIN := /usr/sbin:/usr/local/sbin:/opt/homebrew/sbin:/home/linuxbrew/.linuxbrew/sbin
export PATH := $(PATH):$(SBIN)

.PHONY: help demo test model bench mosquitto
.NOTPARALLEL:

help:
	@echo "make demo    run the agent on simulated sensors"
	@echo "make test    lint, check types and run the tests"
	@echo "make model   rebuild models/default.model from RECORDS (see models/README.md)"
	@echo "make bench   run the benchmarks"

demo: .venv/installed-demo
	$(BIN)/edge-agent demo

test: .venv/installed-dev mosquitto
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

# One BLAS thread, as the command line uses and as the shipped bundle was built with.
model: .venv/installed-lab
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m edge_agent.lab.default_bundle models/default.model $(RECORDS)

bench: .venv/installed-bench
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/sleep.py
	$(BIN)/python benchmarks/kitchen.py

# One stamp per extra.
.venv/installed-%: setup.cfg | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check --editable ".[$*]"
	@touch $@

# pip stands for the whole environment, because a venv that fails half way still leaves bin/python.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
	    echo "Python 3.11 or newer is needed, and $(PYTHON) is older or absent. Name one: make PYTHON=python3.13" >&2; \
	    exit 1; }
	$(PYTHON) -m venv .venv

# Best effort. The tests start brokers of their own, so the service that Debian starts on install is turned off again.
mosquitto:
	@command -v mosquitto >/dev/null && exit 0; \
	[ "$$(id -u)" = 0 ] && root=env || root="sudo -n env"; \
	if command -v apt-get >/dev/null && $$root true 2>/dev/null; then \
	    $$root apt-get update -qq; \
	    $$root DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends mosquitto && \
	    { $$root systemctl disable --now mosquitto || $$root service mosquitto stop; } >/dev/null 2>&1; \
	elif command -v brew >/dev/null; then \
	    brew install mosquitto; \
	fi; \
	command -v mosquitto >/dev/null || echo "Could not install mosquitto; carrying on without it." >&2
