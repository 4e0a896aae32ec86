PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmarks

demo: $(VENV)/has-bitgrove
	$(BIN)/bitgrove demo

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

benchmarks: $(VENV)/has-benchmarks
	$(BIN)/python -m benchmarks.forests --plot docs/batch-sizes.png

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-bitgrove: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
