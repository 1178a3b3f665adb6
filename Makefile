PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard vwjax/native/*.h vwjax/*/native/*)

.PHONY: demo install test test-integration lint gpu-check

demo: install
	$(BIN)/vwjax train

install: $(VENV)/installed

test: $(VENV)/installed-test
	$(BIN)/pytest -n 2 --dist loadfile

test-integration: $(VENV)/installed-test
	$(BIN)/pytest -m integration

gpu-check:
	@nvidia-smi -L 2>/dev/null || { echo "This machine has no NVIDIA GPU to check."; exit 1; }
	$(MAKE) $(VENV)/installed-gpu-check
	$(BIN)/python -m tests.gpu.check

lint: $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

$(VENV)/installed-%: $(SOURCES) | $(BIN)/pip
	$(BIN)/pip install --editable '.[$*]'
	touch $@ $(VENV)/installed
