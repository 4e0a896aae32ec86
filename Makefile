PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# `make newest`, `no-gil` and `lowest` each build an environment afresh, with a Python from conda-forge.
NEWEST := $(VENV)/newest
LOWEST := $(VENV)/lowest
NO_GIL := $(VENV)/no-gil
LOWEST_PYTHON := $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
CREATE := micromamba create -q -y --override-channels -c conda-forge -p
INSTALL := $(BIN)/uv pip install -q --compile-bytecode --python
PYTEST := pytest -q -n auto --dist loadfile
# The tests of all that users hand over: tables, files, command lines and old pickles.
INPUT_TESTS := tests/inputs tests/cli tests/release

.PHONY: demo test lint newest no-gil lowest benchmarks gpu

demo: $(VENV)/has-bitgrove
	$(BIN)/bitgrove demo

test: $(VENV)/has-test
	$(BIN)/$(PYTEST)

lint: $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

newest: $(VENV)/has-versions
	rm -rf $(NEWEST)
	$(CREATE) $(abspath $(NEWEST)) python
	$(INSTALL) $(NEWEST)/bin/python -e ".[test]"
	$(NEWEST)/bin/bitgrove demo
	$(NEWEST)/bin/$(PYTEST) tests/readers $(INPUT_TESTS) tests/runtime/test_jit.py \
		tests/runtime/test_exit.py tests/serving/test_safety.py tests/serving/test_models.py

# The newest Python's free-threaded build, for the code that reads Python's objects natively.
no-gil: $(VENV)/has-versions
	rm -rf $(NO_GIL)
	$(CREATE) $(abspath $(NO_GIL)) python-freethreading
	$(INSTALL) $(NO_GIL)/bin/python -e . pytest
	PYTHON_GIL=0 $(NO_GIL)/bin/pytest -q tests/serving/test_safety.py tests/targets/cpu/test_fast_call.py

# Each declared floor is installed and pinned. The libraries that only tests need are then as new as
# those pins allow.
lowest: $(VENV)/has-versions
	rm -rf $(LOWEST)
	$(CREATE) $(abspath $(LOWEST)) python=$(LOWEST_PYTHON)
	$(BIN)/uv pip compile -q --python $(LOWEST)/bin/python --resolution lowest-direct --no-deps \
		$(addprefix --extra ,cuda dask mlflow onnx pandas polars spark) pyproject.toml -o $(LOWEST)/pins.txt
	$(INSTALL) $(LOWEST)/bin/python -c $(LOWEST)/pins.txt -e ".[test]"
	$(LOWEST)/bin/bitgrove demo
	$(LOWEST)/bin/$(PYTEST) $(INPUT_TESTS) tests/readers/test_onnx.py tests/clusters \
		tests/serving/test_mlflow.py

benchmarks: $(VENV)/has-benchmarks
	$(BIN)/python -m benchmarks.forests --plot $(VENV)/batch-sizes.png

gpu: $(VENV)/has-gpu
	$(BIN)/pytest -q -m gpu tests/targets/cuda
	for tool in memcheck racecheck synccheck; do \
		compute-sanitizer --tool $$tool --error-exitcode 1 \
			$(BIN)/pytest -q -m gpu tests/targets/cuda -k "every_kind or fused" || exit 1; \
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
