# Each target installs what it lacks, then drives CMake. See docs/building.md.

BUILD ?= build
# A folder of case files with other libraries' results, to test against.
GOLDEN ?=
# What `make run` gives to qgemm-run. Ampere has no FP8, and without a GPU the kernel is simulated.
CAPABILITY = $(firstword $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | grep '^[0-9]'))
ARGS ?= --scheme $(if $(filter 8.0 8.6 8.7,$(CAPABILITY)),w4a16,fp8-block) \
  $(if $(CAPABILITY),-m 4096 -n 4096 -k 7168,-m 128 -n 256 -k 1024)
# What `make test` gives to ctest, such as `-R Fault`.
CTEST_ARGS ?=
# What `make test-engines` gives to pytest, such as `-k reload`.
PYTEST_ARGS ?=
FUZZ_SECONDS ?= 60
# What `make bench` gives to qgemm-suite, and the Python whose packages are its peers.
SUITE ?= peers
BENCH_PYTHON ?= $(TOOLCHAIN)/python/bin/python
# What `make fit` gives to bench/fit.py: the sweeps, and any flags.
SWEEPS ?= bench/results/sweeps/*.csv

TOOLCHAIN := $(CURDIR)/.toolchain
export PATH := $(TOOLCHAIN)/bin:$(PATH)
# Lets ccache reuse objects that were built with a precompiled header.
export CCACHE_SLOPPINESS ?= pch_defines,time_macros,include_file_ctime,include_file_mtime

# Some versions of make search their own PATH for a command that needs no shell.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c

SOURCES = $(shell find $(wildcard bench dialects include lib test tools) -name '*.cpp' -o -name '*.h')
PYTHON_SOURCES = $(shell find . -name '*.py' -not -path './.*' -not -path './build*' \
  -not -path './dist/*' -not -path './test/*')
NINJA = cmake --build $(BUILD) --target

.PHONY: all run bench fit test test-engines dist docs fuzz lint format clean configure linters
.NOTPARALLEL:

all: configure
	@$(NINJA) all

run: configure
	@$(NINJA) qgemm-run
	$(BUILD)/bin/qgemm-run $(strip $(ARGS))

bench: configure
	@$(NINJA) qgemm-bench
	$(BENCH_PYTHON) $(BUILD)/bin/qgemm-suite $(SUITE)

fit: configure
	@$(NINJA) qgemm-estimate
	@scripts/setup.sh --fit
	$(TOOLCHAIN)/python/bin/python bench/fit.py --tool $(BUILD)/bin/qgemm-estimate $(SWEEPS)

test: all
	@scripts/setup.sh --test
	@scripts/run-tests.sh $(BUILD) $(CTEST_ARGS)

test-engines: configure
	@$(NINJA) qgemm
	@scripts/setup.sh --engines
	@scripts/test-engines.sh $(BUILD) $(PYTEST_ARGS)

dist: all
	@$(NINJA) dist

docs: configure
	@$(NINJA) docs

fuzz: configure
	@$(NINJA) SafetensorsFuzzer BundleFuzzer
	@mkdir -p $(BUILD)/corpus $(BUILD)/bundle-corpus
	$(BUILD)/test/bin/SafetensorsFuzzer -max_total_time=$(FUZZ_SECONDS) \
	  -artifact_prefix=$(BUILD)/ -dict=test/fuzz/safetensors.dict $(BUILD)/corpus test/fuzz/Inputs
	$(BUILD)/test/bin/BundleFuzzer -max_total_time=$(FUZZ_SECONDS) \
	  -artifact_prefix=$(BUILD)/ $(BUILD)/bundle-corpus test/CAPI/Inputs

# clang-tidy needs the generated and precompiled headers.
lint: linters all
	@echo clang-format; clang-format --dry-run --Werror $(SOURCES)
	ruff check
	ruff format --check
	mypy test/lit.cfg.py $(PYTHON_SOURCES)
	@echo clang-tidy; printf '%s\n' $(filter %.cpp,$(SOURCES)) | \
	  xargs -n 1 -P $$(nproc) clang-tidy -p $(BUILD) --quiet

format: linters
	@clang-format -i $(SOURCES)
	ruff format

clean:
	rm -rf $(BUILD) dist

configure:
	@scripts/setup.sh
	@if [[ ! -f $(BUILD)/build.ninja || -n "$(GOLDEN)" ]]; then \
	  cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -C cmake/Toolchain.cmake \
	    $(if $(GOLDEN),-DQGEMM_GOLDEN_DIR="$(abspath $(GOLDEN))"); \
	fi

linters:
	@scripts/setup.sh --lint
