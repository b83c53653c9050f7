# `make demo` and `make test` work on a fresh clone: each sets up .venv first.
PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(shell find src/impasto/cpu/kernels src/impasto/core/math -type f)
SOURCES := $(KERNELS) $(shell find src/impasto/cuda/kernels -type f) \
  $(wildcard tests/support/emulator/*.h tests/support/emulator/*.cpp)
SET_UP := $(PYTHON) scripts/set_up.py
# Two files at a time. Threads that spin while they wait would take each other's cores.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo test test-all test-pythons test-oldest test-newest test-gpu-job wheel gpu-bundle lint lint-player lint-windows format

demo: .venv/.product
	$(BIN)/impasto demo

test: .venv/.dev
	$(BIN)/python scripts/chromium.py
	$(PYTEST) -m "not exhaustive"

# What `make test` leaves out comes after it; `make test test-all` runs nothing twice.
# xdist would start the files with the fewest tests last, and those are the slowest here.
test-all: test .venv/.others lint-player lint-windows
	$(PYTEST) --no-loadscope-reorder -m exhaustive

# One wheel for every Python. pyproject.toml says why libgomp is left out.
wheel: .venv/.dev
	rm -rf dist build/wheel
	$(BIN)/python -m build --sdist --wheel --outdir build/wheel -Cbuild-dir=build/wheel/cmake
	PATH=$(abspath $(BIN)):$$PATH auditwheel repair --exclude libgomp.so.1 -w dist build/wheel/*.whl
	$(BIN)/abi3audit --strict dist/*.whl
	mv build/wheel/*.tar.gz dist

# Fresh installs of it, at both ends of the supported Pythons and of each dependency's range.
test-pythons: test-oldest test-newest

test-oldest: wheel
	python3.11 scripts/fresh_install.py --lowest

test-newest: wheel
	python3.14 scripts/fresh_install.py

# The GPU job from its bundle, with only what a borrowed machine has, on the stand-in device.
test-gpu-job: .venv/.dev
	$(BIN)/pytest -q --noconftest tests/gpu_job/offline.py

# For a GPU with no network: make gpu-bundle [SCENES="a b"] [PYTHONS=3.12]
gpu-bundle: .venv/.product
	$(BIN)/python scripts/gpu_bundle.py $(SCENES) --pythons $(PYTHONS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)

# For Windows, mypy knows which calls only Unix has.
lint-windows: .venv/.dev
	$(BIN)/mypy --strict --platform win32 --cache-dir .mypy_cache/win32 src

lint-player: .venv/.others
	build/node/node_modules/.bin/oxlint --deny-warnings src/impasto/export/player src/impasto/viewer \
	  src/impasto/studio
	build/node/node_modules/.bin/tsc --project scripts/tsconfig.json

format: .venv/.dev
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	$(BIN)/python scripts/reference.py
	$(BIN)/clang-format -i $(SOURCES)

.venv/.product: pyproject.toml CMakeLists.txt $(KERNELS) | python
	$(SET_UP)
	@touch $@

.venv/.dev: pyproject.toml CMakeLists.txt $(KERNELS) | python
	$(SET_UP) --dev
	@touch $@ .venv/.product

# Other people's programs: readers of splat files and meshes, and checks of JavaScript.
.venv/.others: .venv/.dev Makefile | node
	rm -rf build/node
	npm install --silent --no-package-lock --prefix build/node \
	  @playcanvas/splat-transform@3.13.1 gltf-validator@2.0.0-dev.3.10 \
	  oxlint@1.100.0 typescript@5.9
	npm pack --silent --pack-destination build/node @playcanvas/supersplat-viewer@1.44.0
	@touch $@

.PHONY: node
node:
	@command -v npm >/dev/null && node -e 'process.exit(+(parseInt(process.versions.node) < 22))' || { \
	  echo "make test-all needs Node.js 22 or newer, with npm. Found: $$(node --version 2>/dev/null || echo none)."; \
	  exit 1; }

.PHONY: python
python:
	@command -v $(PYTHON) >/dev/null || { \
	  echo "$(PYTHON) is missing. Install a Python from 3.11 to 3.14, or name it: make PYTHON=python3.12"; \
	  exit 1; }
