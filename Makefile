# Each target makes the environment that it needs, in .venv. Choose an interpreter with PYTHON=python3.12.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install -q

.PHONY: demo firmware test lint bench java

demo: $(VENV)/demo.installed
	$(BIN)/python -m benchmarks.demo

firmware: $(VENV)/emulators.installed
	$(BIN)/python -m examples.firmware

test: $(VENV)/test.installed java
	$(BIN)/pytest -q -n auto $(TESTS)

lint: $(VENV)/test.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/bench.installed java
	$(BIN)/python -m benchmarks.run $(WORKLOADS)

# For Spark.
java:
	@command -v java >/dev/null || (apt-get update -qq && apt-get install -y -qq default-jre-headless) || \
		(echo "Spark needs Java 17 or later, which could not be installed here; install it and try again" && false)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	touch $@
