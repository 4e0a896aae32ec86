PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmarks gpu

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

gpu: $(VENV)/has-gpu
	$(BIN)/pytest -q -m gpu tests/cuda
	for tool in memcheck racecheck synccheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 \
			$(BIN)/pytest -q -m gpu tests/cuda -k "every_kind or fused" || exit 1; \
	done
	$(BIN)/python -m benchmarks.gpu

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-bitgrove: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
