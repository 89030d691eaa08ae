# Each target does its own set-up, starting from a bare Debian 12 machine. `make help` lists them.

PYTHON ?= python3
JOBS ?= 2
FUZZ_SECONDS ?= 5
SWEEP_EVERY ?= 1
WHEELS ?= $(wildcard dist/*.whl)
WHEEL_PYTHON ?= $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_python_version())')

UV_VERSION := 0.13.15
UV_HOME := build/uv-$(UV_VERSION)
UV := $(UV_HOME)/bin/uv
BIN := .venv/bin
MANYLINUX := $(CURDIR)/build/manylinux
CONDA_CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge

SOURCE_DIRS := $(wildcard bench examples python src tests)
CXX_FILES = $(shell find $(SOURCE_DIRS) -name '*.cpp' -o -name '*.h' | sort)
FUZZERS := $(filter-out entry,$(basename $(notdir $(wildcard tests/fuzz/*.cpp))))
DEBIAN_LISTS := $(basename $(notdir $(wildcard requirements/debian*.txt)))
BENCHMARKS := $(filter-out bench/_%,$(wildcard bench/*.py))

# uv's own certificates do not cover a company's proxy or mirror.
export UV_SYSTEM_CERTS ?= 1
# Every worker imports a framework, which takes several times longer from source.
export UV_COMPILE_BYTECODE := 1

# With paths relative to the checkout, every clone shares one compiler cache.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# openvino-telemetry has no variable of its own, but is silent in CI.
export CI := true
export HF_HUB_DISABLE_TELEMETRY := 1
export ORT_DISABLE_TELEMETRY := 1

.PHONY: help build build-all demo test test-full test-gpu sanitize fuzz sweep bench wheel lint format \
  micromamba .venv-old .venv-oldest .venv-litert .venv-executorch $(DEBIAN_LISTS)
.DELETE_ON_ERROR:
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z.-]+:.*## / { printf "  %-14s%s\n", $$1, $$2 }' Makefile

build: .venv/build.stamp ## Compile the Python package in build/dev, and install it into .venv
	@echo "Compiling culpa. The first time takes a few minutes."
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	$(UV) pip install --python .venv --no-build-isolation --no-deps --reinstall --editable . \
	  -Cbuild-dir=build/dev -Ccmake.args=--preset=package -Cbuild.targets=_core \
	  -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache

build-all: build | debian-cpp-tests ## Compile the plain command, the C++ tests and the benchmarks too
	cmake --preset dev --log-level=WARNING
	cmake --build --preset dev --parallel $(JOBS)

# Exit code 1 means that a bug was found. Python also exits so on an exception, but with no report.
demo: .venv/demo.stamp build ## Hunt a real ONNX Runtime bug in a transformer
	@rm -rf build/demo
	$(BIN)/python examples/transformer.py build/demo
	$(BIN)/culpa hunt build/demo/model.onnx --target onnxruntime \
	  --inputs build/demo/inputs.npz --out build/demo/found; test $$? -eq 1
	@test -f build/demo/found/report.json

test: .venv-litert .venv/test.stamp build-all | debian-browser ## Run the C++ and Python tests
	ctest --preset dev --parallel $(JOBS)
	$(BIN)/pytest --numprocesses $(JOBS)

test-full: .venv-old .venv-oldest .venv-litert .venv-executorch .venv/test.stamp wheel build-all | debian-browser ## Run those, long sweeps, and old back ends
	ctest --preset dev --parallel $(JOBS)
	$(BIN)/pytest --numprocesses $(JOBS) -m 'full or not full'
	DEVICE=cpu $(BIN)/pytest --numprocesses $(JOBS) tests/gpu

# It builds and downloads nothing, since a machine with a GPU is often lent, and has no network.
test-gpu: ## Test the WHEELS on an NVIDIA GPU, with a PYTHON that has PyTorch and pytest
	@test -n "$(WHEELS)" || { echo "There is no wheel in dist/. Run 'make wheel', or set WHEELS."; exit 2; }
	rm -rf build/gpu
	$(PYTHON) -m pip install --quiet --no-index --no-deps --target build/gpu $(WHEELS)
	export PYTHONPATH="$(CURDIR)/build/gpu"; $(PYTHON) -m pytest tests/gpu \
	  $$($(PYTHON) -c 'import xdist' 2>/dev/null && echo --numprocesses $(JOBS))

build/%/build.ninja: CMakePresets.json | debian debian-cpp-tests debian-sanitizers
	cmake --preset $* -DCMAKE_CXX_COMPILER_LAUNCHER=ccache

sanitize: build/asan/build.ninja build/tsan/build.ninja ## Run the C++ tests under ASan, UBSan and TSan
	for preset in asan tsan; do \
	  cmake --build --preset $$preset --parallel $(JOBS) && \
	  ctest --preset $$preset --parallel $(JOBS) || exit; \
	done

fuzz: build/asan/build.ninja .venv/test.stamp ## Run each fuzzer for FUZZ_SECONDS
	cmake --build --preset asan --parallel $(JOBS) --target $(FUZZERS:%=fuzz_%)
	PYTHONPATH=tests/python $(BIN)/python tests/fuzz/seeds.py build/corpus
	printf '%s\n' $(FUZZERS) | xargs -P $(JOBS) -I @ env build/asan/tests/fuzz/fuzz_@ \
	  build/corpus/@ -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 \
	  -print_funcs=0 -print_final_stats=1 -artifact_prefix=build/corpus/@-

sweep: .venv/test.stamp build ## Hold culpa's verdicts against ONNX's own node tests
	$(BIN)/python tests/sweep/node_tests.py build/sweep --jobs $(JOBS) --every $(SWEEP_EVERY)

bench: .venv-litert .venv/test.stamp build-all ## Run the benchmarks
	@status=0; for script in $(BENCHMARKS); do \
	  echo "$$script"; $(BIN)/python "$$script" || status=1; \
	done; exit $$status

# The wheel is built from the sdist, which shows that the sdist is whole. That is unpacked in a
# fixed place, so that the wheels for different Pythons share the compiler cache.
wheel: $(MANYLINUX)/tools.stamp build/python-$(WHEEL_PYTHON)/bin/python .venv/wheel.stamp ## Build an sdist, and a manylinux wheel for WHEEL_PYTHON, into dist/
	rm -rf dist build/wheel
	$(UV) build --sdist --out-dir build/wheel
	tar -xf build/wheel/*.tar.gz -C build/wheel
	MANYLINUX_PREFIX=$(MANYLINUX) CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/manylinux/toolchain.cmake \
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	$(UV) build --wheel build/wheel/culpa-*/ --python build/python-$(WHEEL_PYTHON)/bin/python \
	  --out-dir build/wheel -Cbuild-dir=build -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
	PATH="$(CURDIR)/$(BIN):$$PATH" AUDITWHEEL_LD_LIBRARY_PATH=$(MANYLINUX)/lib \
	auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist/

# Three libraries are Debian's. conda-forge lacks protozero, and its Highway needs too new a libgcc.
# Of FlatBuffers only the headers are used, so the tested version serves.
$(MANYLINUX)/tools.stamp: requirements/manylinux.txt | debian micromamba
	$(CONDA_CREATE) --prefix $(@D) --file $<
	cp -r /usr/include/protozero /usr/include/hwy /usr/include/flatbuffers $(@D)/include/
	cp -P /usr/lib/x86_64-linux-gnu/libhwy.so* $(@D)/lib/
	@touch $@

# The headers of Debian's Python include others that only Debian's compiler finds.
build/python-%/bin/python: | micromamba
	$(CONDA_CREATE) --prefix $(CURDIR)/build/python-$* python=$*

micromamba:
	@command -v micromamba >/dev/null || { echo "Building a wheel needs micromamba on the PATH."; exit 2; }

# clang-tidy reads each file by itself, which also shows that none leans on the unity build.
# The compile commands are GCC's, and name warnings that Clang does not have. GCC 12's own
# stable_sort calls a function that it has deprecated.
lint: .venv/lint.stamp .venv/build.stamp | debian-cpp-tests ## Check formatting, lint rules and types
	$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check $(SOURCE_DIRS)
	$(BIN)/ruff check $(SOURCE_DIRS)
	$(BIN)/mypy
	cmake --preset lint --log-level=WARNING -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python
	cmake --build build/lint --target culpa_embedded
	printf '%s\n' $(filter %.cpp,$(CXX_FILES)) | xargs -n 1 -P $(JOBS) \
	  $(BIN)/clang-tidy -p build/lint --quiet --extra-arg=-Wno-unknown-warning-option \
	  --extra-arg=-Wno-deprecated-declarations

format: .venv/lint.stamp ## Format all code, and apply ruff's fixes
	$(BIN)/clang-format -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only $(SOURCE_DIRS)
	$(BIN)/ruff format $(SOURCE_DIRS)

.venv-old: .venv-old/old.stamp ## Set up the older ONNX back ends
.venv-oldest: .venv-oldest/oldest.stamp ## Set up the oldest PyTorch and ONNX Runtime
.venv-litert: .venv-litert/litert.stamp ## Set up LiteRT and the older PyTorch
.venv-executorch: .venv-executorch/executorch.stamp ## Set up ExecuTorch

# Each of these stands for the list of Debian packages of that name.
$(DEBIAN_LISTS):
	@scripts/install-system-packages requirements/$@.txt

$(UV): | debian
	$(PYTHON) -m venv $(UV_HOME)
	$(UV_HOME)/bin/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)

# ENV/NAME.stamp records that ENV has requirements/NAME.txt. It goes when the environment does.
define install-requirements
test -e $(@D)/bin/python || $(UV) venv --quiet --python $(PYTHON) $(@D)
$(UV) pip install --python $(@D) --requirement $<
@touch $@
endef

.venv/%.stamp: requirements/%.txt | $(UV)
	$(install-requirements)

# Back ends come second, so that they find NumPy at its pinned version.
.venv/demo.stamp .venv/test.stamp: | .venv/build.stamp
.venv/test.stamp: requirements/demo.txt

.venv-old/old.stamp: requirements/old.txt | $(UV)
	$(install-requirements)

.venv-oldest/oldest.stamp: requirements/oldest.txt | $(UV)
	$(install-requirements)

.venv-litert/litert.stamp: requirements/litert.txt | $(UV)
	$(install-requirements)

.venv-executorch/executorch.stamp: requirements/executorch.txt | $(UV)
	$(install-requirements)
