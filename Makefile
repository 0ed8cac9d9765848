PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal --durations=15

.PHONY: demo test test-all lint docs constraints install

demo: install
	$(BIN)/jaxmt study demo --out runs/demo

test: install
	$(PYTEST) -m 'not slow'

test-all: $(VENV)/installed-plan
	$(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: install
	PYTHONPATH=tests $(BIN)/python -m support.reference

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
