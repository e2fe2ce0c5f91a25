PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test lint test-cluster bench study

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[dev]'
	touch $@

$(VENV)/installed-peers: $(VENV)/installed
	$(INSTALL) '.[bench]'
	touch $@

demo: install
	$(BIN)/gtdsweep submit sweeps/quickstart.yaml

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --ignore tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-cluster: install
	$(BIN)/pytest tests/cluster

bench: $(VENV)/installed-peers
	$(BIN)/python -m benchmarks

study: install
	$(BIN)/python -m sweeps.meyer2021
