# Every target makes what it needs, given Python 3.11 or newer and a C compiler. See docs/development.md.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
BUILD := build/editable
export PATH := $(CURDIR)/$(BIN):$(PATH)

# Turns off the editable install's import hook, for commands that must find the packages on sys.path.
UNHOOKED := MESONPY_EDITABLE_SKIP='$(CURDIR)/$(BUILD)'

.PHONY: demo test test-lowest wheel lint sanitize test-arm campaign fuzz clean

demo: $(VENV)/product
	$(BIN)/mslite-tool demo

# Meson goes first: it brings the kernels up to date, so that pytest's workers do not all rebuild them at once.
test: $(VENV)/checks
	$(BIN)/meson compile -C $(BUILD) --ninja-args=--quiet
	$(BIN)/meson test -C $(BUILD) --print-errorlogs
	$(BIN)/pytest -q -n auto

# The commands, the readers and the guides, with the oldest libraries that we allow laid over the same kernels.
LOWEST := build/lowest
test-lowest: $(LOWEST)/installed
	PYTHONPATH='$(CURDIR)/$(LOWEST)' $(BIN)/pytest -q -n auto tests/test_guides.py tests/test_files.py tests/tensorio \
		tests/cli/test_frame.py tests/cli/test_run.py tests/tui/test_snapshots.py

$(LOWEST)/installed: $(VENV)/checks
	rm -rf $(LOWEST)
	$(BIN)/pip install --quiet --no-warn-conflicts --target $(LOWEST) $$($(BIN)/python scripts/lowest_versions.py)
	touch $@

# A manylinux wheel in dist/, for the version of $(PYTHON). It installs without a compiler.
WHEEL := build/wheel
wheel:
	rm -rf $(WHEEL)
	$(PYTHON) -m venv $(WHEEL)/tools
	$(WHEEL)/tools/bin/pip install --quiet auditwheel patchelf
	$(WHEEL)/tools/bin/pip wheel --quiet --no-deps --wheel-dir $(WHEEL) .
	PATH='$(CURDIR)/$(WHEEL)/tools/bin':"$$PATH" auditwheel repair --strip --wheel-dir dist $(WHEEL)/*.whl

lint: $(VENV)/checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/cython-lint kernels_cy
	$(UNHOOKED) $(BIN)/lint-imports

sanitize: $(VENV)/checks
	$(UNHOOKED) scripts/sanitize.sh

test-arm:
	scripts/test_arm.sh

# Random models, changes and references against the verdict. The tests run its first 300 seeds.
TRIALS ?= 10000
campaign: $(VENV)/checks
	$(BIN)/python -m tests.campaign 0 $(TRIALS)

# Coverage-guided fuzzing of each importer and reader. Findings are kept in build/fuzz/findings.
FUZZ_SECONDS ?= 60
fuzz: $(VENV)/product
	$(BIN)/pip install --quiet atheris
	for suffix in onnx tflite ms out json csv txt log h labels profile npy npz pb safetensors; do \
		$(BIN)/python -m fuzz.guided $$suffix -max_total_time=$(FUZZ_SECONDS) || exit; \
	done

clean:
	rm -rf $(VENV) build dist

# An editable install rebuilds changed kernels on import, so its build tools have to stay in the environment.
INSTALL := $(BIN)/pip install --quiet --no-build-isolation --config-settings=build-dir=$(BUILD) --editable

$(VENV)/product: pyproject.toml $(BUILD)/build.ninja
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet meson-python Cython ninja numpy
	@echo 'Compiling the kernels. The first time takes a few minutes.'
	$(INSTALL) .
	$(BIN)/python -m compileall -q mslite_tool  # pip does this only for a plain install
	touch $@

$(VENV)/checks: $(VENV)/product
	$(INSTALL) '.[dev]'
	touch $< $@

# Made by the install, which is done again if it has gone.
$(BUILD)/build.ninja:
