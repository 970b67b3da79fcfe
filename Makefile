PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
# Many short-lived processes start far sooner from cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-system test-containers lint test-faults fuzz benchmarks figures

demo: $(VENV)/installed  ## A coordinator and 32 agent processes, and a report
	$(BIN)/colme run examples/demo.toml

test: $(VENV)/installed-dev  ## Needs nothing but Python
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-system: $(VENV)/installed-dev  ## Needs chromium, mosquitto, promtool and systemd-analyze
	$(BIN)/pytest -m system --numprocesses 2 --dist worksteal

test-containers: $(VENV)/installed-dev  ## Needs Docker and Compose
	$(BIN)/pytest -m containers

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/installed-dev  ## Each also runs alone; see docs/performance.md
	status=0; for name in speed paper loading memory accuracy; do \
		$(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/installed
