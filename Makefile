PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
INSTALL_LOWEST = $(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -r setup.cfg
TEST_LOWEST = NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/python -m pytest
FLOWER_TESTS ?= tests/transports/test_flower*.py tests/released/test_stored.py

# Bytecode is made as modules are first used, which saves minutes on the tools' install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-lowest lint docs bench notebooks

demo: $(VENV)/.installed
	$(BIN)/fedextend demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

# Flower, which also brings uv, needs a later cryptography, so it comes second. The tools are
# installed apart, since they have no lower bounds.
test-lowest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python --seed $(LOWEST)
	$(INSTALL_LOWEST) --extra grpc --extra files --extra privacy
	$(BIN)/uv pip install --quiet --python $(LOWEST) -e . build hypothesis polars pytest ipykernel nbclient
	$(TEST_LOWEST) --ignore-glob='*flower*' --ignore=tests/released/test_stored.py $(ARGS)
	$(INSTALL_LOWEST) --extra flower
	$(TEST_LOWEST) $(FLOWER_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build

bench: $(VENV)/.installed-dev
	$(BIN)/python -m pip install --quiet -e ".[bench]"
	$(BIN)/python -m benchmarks $(ARGS)

# The host libraries' warnings would put local paths into the outputs.
notebooks: $(VENV)/.installed-dev
	PYTHONWARNINGS=ignore PATH="$(abspath $(BIN)):$$PATH" jupyter execute --inplace notebooks/*.ipynb

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile -e ".[dev]"
	touch $@ $(VENV)/.installed
