# `make demo` and `make test` work on a fresh clone: each sets up .venv first.
PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard src/impasto/cpu/kernels/* src/impasto/core/math/*)
SOURCES := $(KERNELS) $(wildcard src/impasto/cuda/kernels/* tests/support/emulator/*.h tests/support/emulator/*.cpp)
SET_UP := $(PYTHON) scripts/set_up.py

.PHONY: demo test test-all lint format

demo: .venv/.product
	$(BIN)/impasto demo

test: .venv/.dev
	$(BIN)/python scripts/chromium.py
	$(BIN)/pytest -m "not exhaustive"

# What `make test` leaves out comes after it; `make test test-all` runs nothing twice.
test-all: test
	$(BIN)/pytest -m exhaustive

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)

format: .venv/.dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(SOURCES)

.venv/.product: pyproject.toml CMakeLists.txt $(KERNELS) | python
	$(SET_UP)
	@touch $@

.venv/.dev: pyproject.toml CMakeLists.txt $(KERNELS) | python
	$(SET_UP) --dev
	@touch $@ .venv/.product

.PHONY: python
python:
	@command -v $(PYTHON) >/dev/null || { \
	  echo "$(PYTHON) is missing. Install Python 3.11 or newer, or name it: make PYTHON=python3.12"; \
	  exit 1; }
