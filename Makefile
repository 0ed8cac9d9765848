PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
BIN := $(VENV)/bin
PYTEST := pytest -n 2 --dist worksteal --durations=15

.PHONY: demo test test-all test-lowest test-combinations lint docs constraints install

demo: install
	$(BIN)/jaxmt study demo --out runs/demo

test: install
	$(BIN)/$(PYTEST) -m 'not slow'

test-all: $(VENV)/installed-plan
	$(BIN)/$(PYTEST)

test-combinations: install
	cd tests && $(abspath $(BIN))/python -m support.journey 0 199

test-lowest: $(LOWEST)/installed-lowest
	$(LOWEST)/bin/$(PYTEST) -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	PYTHONPATH=tests $(BIN)/python -m support.reference
	PYTHONPATH=tests $(BIN)/python -m support.api_page
	$(BIN)/python -m experiments.tables

constraints:
	uv pip compile pyproject.toml --extra dev --extra plan --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file constraints.txt

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

$(VENV)/installed-plan: $(VENV)/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[plan]'
	touch $@

# Each bound is pinned without regard to the others, so one that cannot be installed fails here.
$(LOWEST)/installed-lowest: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile pyproject.toml --python $(LOWEST)/bin/python --quiet \
		--extra ctranslate2 --resolution lowest-direct --no-deps --output-file $(LOWEST)/bounds.txt
	$(LOWEST)/bin/uv pip install --python $(LOWEST)/bin/python --quiet \
		--constraint $(LOWEST)/bounds.txt --editable '.[dev]'
	touch $@
