PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST ?= build/lowest
INSTALL_LOWEST = $(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct -r setup.cfg
TEST_LOWEST = NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/python -m pytest
FLOWER_TESTS ?= tests/transports/test_flower*.py tests/released/test_stored.py
NEWEST ?= build/newest
NEWEST_VERSION = 3.14
FETCHED_PYTHON = build/python$(NEWEST_VERSION)/bin/python
NEWEST_PYTHON ?= $(or $(shell command -v python$(NEWEST_VERSION)),$(FETCHED_PYTHON))
HOST_TESTS = tests/adapters tests/summary/test_hosts.py tests/test_docs.py \
	-k "not test_docs or readmes_example" -W ignore::numba.NumbaWarning

# Bytecode is made as modules are first used, which saves minutes on the tools' install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-quick test-lowest test-newest lint docs bench notebooks

demo: $(VENV)/.installed
	$(BIN)/fedextend demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow"

# Flower, which also brings uv, needs a later cryptography, so it comes second. The tools are
# installed apart, since they have no lower bounds.
test-lowest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python --seed $(LOWEST)
	$(INSTALL_LOWEST) --extra grpc --extra files
	$(BIN)/uv pip install --quiet --python $(LOWEST) -e . build hypothesis polars pytest ipykernel nbclient
	$(TEST_LOWEST) --ignore-glob='*flower*' --ignore=tests/released/test_stored.py $(ARGS)
	$(INSTALL_LOWEST) --extra flower
	$(TEST_LOWEST) $(FLOWER_TESTS)

# The tests run on a wheel. The checkout goes last on the path, for the tests' own modules.
# The hosts' tests are small, so optimising their kernels would take longer than it saves.
test-newest: $(VENV)/.installed-dev $(filter $(FETCHED_PYTHON),$(NEWEST_PYTHON))
	$(BIN)/uv venv --quiet --clear --python $(NEWEST_PYTHON) --seed $(NEWEST)
	mkdir $(NEWEST)/source
	cp -R fedextend setup.cfg setup.py pyproject.toml README.md LICENSE $(NEWEST)/source
	$(BIN)/uv build --quiet --wheel --python $(NEWEST) --out-dir $(NEWEST) $(NEWEST)/source
	$(BIN)/uv pip install --quiet --python $(NEWEST) "$$(ls $(NEWEST)/*.whl)[dev]"
	pwd > "$$(ls -d $(NEWEST)/lib/python*/site-packages)/checkout.pth"
	PYTHONPATH= $(if $(ARGS),,NUMBA_OPT=0) $(NEWEST)/bin/pytest -o pythonpath= $(or $(ARGS),$(HOST_TESTS))

$(FETCHED_PYTHON):
	@command -v micromamba >/dev/null || { echo "test-newest needs Python $(NEWEST_VERSION)." \
		"Put python$(NEWEST_VERSION) or micromamba on PATH, or pass NEWEST_PYTHON=/path/to/python." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(abspath $(@D)/..) -c conda-forge python=$(NEWEST_VERSION)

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
