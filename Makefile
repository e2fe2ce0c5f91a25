PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
ARM = $(abspath $(VENV))/arm
CONSTRAINTS ?= constraints.txt
OLDEST = .venv-oldest
TESTS = not slow
INSTALL = $(BIN)/python -m pip install --quiet --constraint $(CONSTRAINTS) --editable

.PHONY: install demo test lint docs test-slow test-oldest test-cluster test-arm bench study

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml $(CONSTRAINTS)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) '.[dev]'
	touch $@

$(VENV)/installed-peers: $(VENV)/installed
	$(INSTALL) '.[bench]'
	touch $@

demo: install
	$(BIN)/gtdsweep submit sweeps/quickstart.yaml

# Where Python is told to write no bytecode, each of the tests' many processes would compile the source again.
test: install
	$(BIN)/python -m compileall -q gtdsweep envs learners
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --ignore tests/cluster -m '$(TESTS)'

test-slow:
	$(MAKE) test TESTS=slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: install
	$(BIN)/mkdocs build --config-file .mkdocs.yml

test-oldest: $(OLDEST)/constraints.txt
	$(MAKE) test VENV=$(OLDEST) CONSTRAINTS=$<

# Each library that pyproject.toml names is pinned to the oldest release that it allows.
$(OLDEST)/constraints.txt: pyproject.toml
	rm -rf $(OLDEST) && $(PYTHON) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip compile --quiet --python $(OLDEST)/bin/python --resolution lowest-direct \
		--extra gymnasium --extra hdf5 --extra minari --output-file $@ $<

# Slurm's tests mostly wait, so the others run beside them.
test-cluster: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup tests/cluster

test-arm: $(ARM)/bin/python
	$(ARM)/bin/python -m pytest tests/learners tests/worker tests/core/compiling/test_jit.py

# An ARM Python that runs under emulation on x86 Debian. Making it needs micromamba, but not root.
# One folder higher, it would find the virtual environment's pyvenv.cfg and load its x86 packages.
$(ARM)/bin/python: pyproject.toml constraints.txt
	rm -rf $(ARM) && mkdir -p $(ARM)/bin
	cd $(ARM) && apt-get download qemu-user-static && dpkg --extract qemu-user-static_*.deb qemu
	micromamba create --quiet --yes --prefix $(ARM)/env --channel conda-forge --platform linux-aarch64 \
		python=3.11 sysroot_linux-aarch64=2.28 libstdcxx
	$(PYTHON) -m pip install --quiet --no-compile --constraint constraints.txt --only-binary :all: \
		--target $(ARM)/env/lib/python3.11/site-packages --python-version 3.11 \
		$(patsubst %,--platform manylinux%_aarch64,_2_28 _2_27 _2_26 _2_24 _2_17 2014) '.[gymnasium]' pytest
	printf '#!/bin/sh\nPYTHONHOME=%s exec %s -L %s -0 "$$0" %s "$$@"\n' $(ARM)/env \
		$(ARM)/qemu/usr/bin/qemu-aarch64-static $(ARM)/env/aarch64-conda-linux-gnu/sysroot \
		$(ARM)/env/bin/python3.11 > $@
	chmod +x $@

bench: $(VENV)/installed-peers
	$(BIN)/python -m benchmarks

study: install
	$(BIN)/python -m sweeps $(PAPER)
