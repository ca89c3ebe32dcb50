PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-slow check clean

demo: $(VENV)/installed
	rm -rf build/demo
	$(BIN)/fairmon demo build/demo

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 -m 'not slow'

test-slow: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 -m slow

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
