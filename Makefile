PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench gpu-wheels gpu-check

demo: $(INSTALLED)
	$(BIN)/davnet demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(wildcard csrc/*.h csrc/*/* tests/emulator/*.h tests/emulator/*.cpp)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt torch-pointcloud==0.0.18 open3d-cpu==0.20.0 ninja
	$(BIN)/pip install -q --no-deps torch-quickfps==2.1.0 torch-fps==0.6.0
	OMP_NUM_THREADS=2 PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

# What gpu-check needs besides Python and torch, fetched beforehand on a machine that has a network.
GPU_PYTHON_VERSION ?= 3.12
DOWNLOAD := $(PYTHON) -m pip download -q -d .gpu/wheels --only-binary :all: --python-version $(GPU_PYTHON_VERSION)

gpu-wheels:
	rm -rf .gpu/wheels .gpu/site
	$(DOWNLOAD) lightning-utilities plotly pydantic pytest pyyaml rich safetensors shapely tensorboardX typer
	$(DOWNLOAD) --no-deps lightning-fabric torch-fps torch-quickfps

gpu-check:
	test -d .gpu/site || test ! -d .gpu/wheels || \
		$(PYTHON) -m pip install -q --no-index --no-deps --no-compile --target .gpu/site .gpu/wheels/*.whl
	PYTHONPATH=$(CURDIR):$(CURDIR)/.gpu/site $(PYTHON) -m benchmarks.gpu_check \
		$(if $(DATA),--data "$(DATA)") $(if $(REPORT),--report "$(REPORT)")

$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(wildcard csrc/*.h csrc/cpu/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
