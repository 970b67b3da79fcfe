PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 60
# One more than two cores, since tests with processes spend much of their time waiting.
WORKERS ?= 3
DEMO := examples/flights.toml --rounds 20
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Many short-lived processes start far sooner from cached bytecode.
unexport PYTHONDONTWRITEBYTECODE
# As the colme command does. Idle threads of one test would take the core of another.
export OPENBLAS_NUM_THREADS ?= 1

.PHONY: demo demo-picture docs test test-system test-containers lint test-faults fuzz benchmarks figures

demo: $(VENV)/installed  ## Real flight delays on 32 processes, then a gap filled by peers
	@echo "32 routes out of New York each see 20 flights, and estimate their mean delay in minutes."
	$(BIN)/colme run $(DEMO)
	@echo; echo "20 stations of Chicago's L count their daily riders. One misses Thanksgiving week."
	$(BIN)/python examples/riders.py

demo-picture: $(VENV)/installed  ## The README's picture of the demo
	$(BIN)/python examples/riders.py
	$(BIN)/colme report results/riders --series Quincy_Wells --size 10x3.2in --font-size 9 \
		--out docs/images/riders.png

test: $(VENV)/installed-dev  ## Needs nothing but Python
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

test-system: $(VENV)/installed-dev  ## Slow, or needs chromium, mosquitto, promtool, systemd-analyze, git and curl
	$(BIN)/pytest -m system --numprocesses $(WORKERS) --dist worksteal

test-containers: $(VENV)/installed-dev  ## Needs Docker and Compose; each group builds one image
	$(BIN)/pytest -m containers --numprocesses 2 --dist loadgroup

test-faults: $(VENV)/installed-dev  ## 10,000 seeded fault schedules on a virtual clock
	FAULT_SCHEDULES=10000 $(BIN)/pytest --numprocesses auto -m '' tests/node/core/test_fault_schedules.py

fuzz: $(VENV)/installed-dev  ## The codec and the engine behind it
	$(INSTALL) atheris
	PYTHONPATH=tests $(BIN)/python tests/protocol/fuzz_codec.py -max_total_time=$(FUZZ_SECONDS)

figures: $(VENV)/installed  ## The paper's two figures, in results/paper
	$(BIN)/colme sweep examples/paper-figures.toml --out results/paper

docs: $(VENV)/installed-dev  ## The manual, in site/index.html; a broken link or anchor fails it
	$(BIN)/python docs/tools/reference.py
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs site

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/installed-dev  ## Each also runs alone; see docs/performance.md
	status=0; for name in speed million startup paper loading memory gateway pooling_speed gossip quiet \
		liars accuracy gain privacy releases tracking watching dashboard; do \
		PYTHONPATH=tests $(BIN)/python benchmarks/$$name.py || status=1; done; exit $$status

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch $@ $(VENV)/installed
