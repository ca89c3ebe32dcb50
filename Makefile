PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

# These start Spark, servers, a browser or many processes, or go through a whole retraining.
SLOW_TESTS := tests/engines tests/flows tests/docs/test_guides.py tests/docs/test_examples.py \
	tests/cli/test_real_data.py tests/ingest/test_limits.py tests/ingest/test_sources.py \
	tests/registry/test_mlflow_copy.py tests/registry/test_registry.py tests/registry/test_retraining.py \
	tests/report/test_report_browser.py tests/store/test_crashes.py

.PHONY: demo test test-slow check clean

demo: $(VENV)/installed
	rm -rf build/demo
	$(BIN)/fairmon demo build/demo

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 $(addprefix --ignore=,$(SLOW_TESTS))

test-slow: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 $(SLOW_TESTS)

# flows/, checks/ and sql/ only sit inside fairmon once installed, so import-linter and mypy read an installed copy.
check: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed build/lib
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/typed .
	cd build/typed && $(BIN)/lint-imports --no-logo --no-cache ../../pyproject.toml
	cd build/typed && $(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache fairmon

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fairmon needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	@echo "Installing fairmon into $(VENV). The first time takes a few minutes."
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
