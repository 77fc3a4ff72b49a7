PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find cpp python cli -type f -not -name '*.pyc')
CXX_FILES := $(shell find cpp tests -name '*.cpp' -o -name '*.hpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint bench sanitize gpu

demo: $(VENV)/installed
	$(BIN)/fastobs study run quick -o demo

test: $(VENV)/installed-dev
	$(BIN)/pytest

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy

bench: $(VENV)/installed-dev
	$(BIN)/python bench/run.py $(JOBS)

sanitize: $(VENV)/installed-dev
	PATH="$(abspath $(BIN)):$$PATH" bash .ci/sanitize

# Uses the packages that the GPU host already has, and no network.
gpu:
	bash bench/gpu.sh

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet .
	touch $@

$(VENV)/installed-dev: $(SOURCES) | $(BIN)/python
	$(BIN)/pip install --quiet '.[dev]'
	touch $@ $(VENV)/installed
