# Each target makes the environment that it needs, in .venv. Choose an interpreter with PYTHON=python3.12.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo firmware test lint bench

demo: $(VENV)/demo.installed
	$(BIN)/python -m benchmarks.demo

firmware: $(VENV)/emulators.installed
	$(BIN)/python -m examples.firmware

test: $(VENV)/test.installed
	$(BIN)/pytest -q -n auto $(TESTS)

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/bench.installed
	$(BIN)/python -m benchmarks.run $(WORKLOADS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[$*]'
	touch $@
