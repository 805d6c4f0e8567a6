PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
BUILD ?= build/release
CMAKE_OPTIONS ?=
KIT_PYTHON ?= python3.12
BASE ?= origin/main

# Without cached bytecode, each import of torch takes seconds longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help packages setup demo test test-gpu gpu-kit test-paddle test-megatron test-torchtitan test-third-party test-versions sanitize sanitize-threads fuzz wheel lint format coverage benchmark

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

packages:
	@scripts/install-packages $$(cat scripts/debian-packages.txt)

# uv unpacks torch several times faster, but only pip reads pip.conf.
.venv/requirements-dev.txt: requirements-dev.txt | packages
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check uv
	$(BIN)/uv pip install -q --system-certs --python $(BIN)/python -r $< || $(BIN)/pip install -q -r $<
	cp $< $@

setup: packages .venv/requirements-dev.txt ## Build opscope and install it in .venv
	@echo "Building opscope; the first build takes a few minutes on two cores"
	@$(BIN)/pip install -q --disable-pip-version-check --no-build-isolation --no-deps --force-reinstall . \
	  -C build-dir=$(BUILD) -C install.strip=false -C cmake.define.OPSCOPE_TESTS=ON $(CMAKE_OPTIONS:%=-C cmake.define.%)
	$(BIN)/opscope setup

demo: setup ## Train a small model that goes wrong, and diagnose it
	$(BIN)/opscope run --force -o build/demo examples/left_padding.py
	@echo
	$(BIN)/opscope diagnose build/demo; test $$? -eq 1

test: setup ## Run the C++ and Python tests
	@scripts/install-packages chromium curl openssl
	cmake --build $(BUILD) --target cpp_tests | tail -n 40; exit $${PIPESTATUS[0]}
	ctest --test-dir $(BUILD) --parallel $$(nproc) --output-on-failure --no-tests=error | tail -n 40; exit $${PIPESTATUS[0]}
	$(BIN)/pytest -q -n auto

# Paddle has a Python of its own, since its requirements differ from torch's.
build/paddle/requirements-paddle.txt: requirements-paddle.txt .venv/requirements-dev.txt
	test -x build/paddle/bin/python || $(PYTHON) -m venv build/paddle
	$(BIN)/uv pip install -q --system-certs --python build/paddle/bin/python -r $< || build/paddle/bin/pip install -q -r $<
	cp $< $@

test-paddle: setup build/paddle/requirements-paddle.txt ## Hold the workbook against real Paddle's
	OPSCOPE_PADDLE_PYTHON=$(CURDIR)/build/paddle/bin/python $(BIN)/pytest -q tests/python/dumps/test_workbook_against_paddle.py

# These packages stay out of .venv, and use its torch and transformers. In a folder not named site-packages,
# dill would pickle whole modules, and datasets would fail.
build/third-party/requirements-third-party.txt: requirements-third-party.txt .venv/requirements-dev.txt
	rm -rf $(@D)
	$(BIN)/uv pip install -q --system-certs --python $(BIN)/python --no-deps --target $(@D)/site-packages -r $< \
	  || $(BIN)/pip install -q --no-deps --upgrade --target $(@D)/site-packages -r $<
	cp $< $@

test-third-party: setup build/third-party/requirements-third-party.txt ## Look for false alarms on healthy jobs of peft, TRL, timm and others
	OPSCOPE_THIRD_PARTY=$(CURDIR)/build/third-party/site-packages $(BIN)/pytest -q tests/python/diagnose/test_third_party.py \
	  tests/python/plan/test_plan_fine_tuning.py

# Its wheels ask for Python 3.12, but the argument checks also run on 3.11.
build/megatron/requirements-megatron.txt: requirements-megatron.txt .venv/requirements-dev.txt
	rm -rf $(@D)
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-deps --ignore-requires-python --python-version 3.12 --only-binary :all: --target $(@D)/site-packages -r $<
	cp $< $@

test-megatron: setup build/megatron/requirements-megatron.txt ## Pass the planner's exports through Megatron's own argument checks
	OPSCOPE_MEGATRON=$(CURDIR)/build/megatron/site-packages $(BIN)/pytest -q tests/python/plan/test_plan_against_megatron.py

build/torchtitan/requirements-torchtitan.txt: requirements-torchtitan.txt .venv/requirements-dev.txt
	rm -rf $(@D)
	$(BIN)/uv pip install -q --system-certs --python $(BIN)/python --no-deps --target $(@D)/site-packages -r $< \
	  || $(BIN)/pip install -q --no-deps --upgrade --target $(@D)/site-packages -r $<
	cp $< $@

test-torchtitan: setup build/torchtitan/requirements-torchtitan.txt ## Pass exported plans through torchtitan's own checks
	OPSCOPE_TORCHTITAN=$(CURDIR)/build/torchtitan/site-packages $(BIN)/pytest -q -rs tests/python/plan/test_plan_against_torchtitan.py

test-versions: packages .venv/requirements-dev.txt ## Run the adapter's tests from the oldest torch and Python to the newest
	scripts/test-versions

test-gpu: setup ## On a machine with a GPU, test and time the digests there
	$(BIN)/python -c 'import torch; print(torch.cuda.get_device_name())'
	$(BIN)/pytest -q -m gpu
	$(BIN)/python benchmarks/gpu_digest.py
	$(BIN)/python benchmarks/gpu_overhead.py

gpu-kit: setup ## Pack the same for a machine without network or development packages, in dist/gpu-kit
	scripts/gpu-kit $(KIT_PYTHON)

sanitize: packages ## Run the C++ tests under ASan and UBSan
	cmake -S . -B build/sanitize -G Ninja -DOPSCOPE_TESTS=ON -DOPSCOPE_SANITIZE=address,undefined \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-Og >/dev/null
	cmake --build build/sanitize --target cpp_tests | tail -n 40; exit $${PIPESTATUS[0]}
	ctest --test-dir build/sanitize --parallel $$(nproc) --output-on-failure --no-tests=error | tail -n 40; exit $${PIPESTATUS[0]}

sanitize-threads: packages ## Run the recorder and the vitals registry under ThreadSanitizer
	cmake -S . -B build/threads -G Ninja -DOPSCOPE_TESTS=ON -DOPSCOPE_SANITIZE=thread \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS=-O1 >/dev/null
	cmake --build build/threads --target registry_tests recorder_threads_tests | tail -n 40; exit $${PIPESTATUS[0]}
	setarch -R build/threads/tests/cpp/vitals/registry_tests --gtest_brief=1
	setarch -R build/threads/tests/cpp/threads/recorder_threads_tests --gtest_brief=1

fuzz: packages ## Run libFuzzer on each file reader for two minutes
	scripts/fuzz

wheel: packages .venv/requirements-dev.txt ## Build a wheel for PYTHON in dist/, and try it in a new environment
	scripts/wheel $(PYTHON)

lint: setup ## Check formatting, lint, types and the include rules
	scripts/lint $(BUILD)

format: .venv/requirements-dev.txt ## Format all sources
	@scripts/install-packages clang-format-19
	git ls-files -co --exclude-standard '*.c' '*.cpp' '*.cuh' '*.h' | xargs clang-format-19 -i
	$(BIN)/ruff check -q --fix-only
	$(BIN)/ruff format -q

coverage: .venv/requirements-dev.txt ## Report the test coverage of the lines changed since BASE
	scripts/coverage $(BASE)

build/msprobe: .venv/requirements-dev.txt
	$(BIN)/pip install -q --disable-pip-version-check --no-compile --upgrade --target $@ mindstudio-probe==26.2.0

benchmark: setup build/paddle/requirements-paddle.txt build/msprobe ## Measure the figures of docs/performance.md
	cmake --build $(BUILD) --target cpp_benchmarks
	$(BUILD)/benchmarks/digest_benchmark
	$(BIN)/python benchmarks/kernel_instructions.py
	$(BIN)/python benchmarks/recording_overhead.py
	$(BIN)/python benchmarks/hook_overhead.py
	$(BIN)/python benchmarks/table_overhead.py
	$(BIN)/python benchmarks/stop_on_nan.py
	$(BIN)/python benchmarks/row_overhead.py
	$(BIN)/python benchmarks/many_models.py
	$(BIN)/python benchmarks/msprobe_overhead.py build/msprobe
	$(BIN)/python benchmarks/compare_speed.py
	$(BIN)/python benchmarks/diagnose_speed.py
	$(BIN)/python benchmarks/large_recording.py
	$(BIN)/python benchmarks/graph_speed.py
	scripts/install-packages chromium && $(BIN)/python benchmarks/report_speed.py
	$(BIN)/python benchmarks/long_run.py
	$(BIN)/python benchmarks/many_ranks.py
	$(BIN)/python benchmarks/memory_accuracy.py
	$(BIN)/python benchmarks/paddle_compare_accuracy.py --paddle-python build/paddle/bin/python
	$(BUILD)/benchmarks/plan_benchmark

SHELL := bash
