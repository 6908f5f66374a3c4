# The Python that .python-version names, or else another that davnet runs on. Those are looked for from outside the
# checkout, where pyenv does not insist on that file.
WHERE := -c 'import sys; sys.version_info >= (3, 12) or sys.exit(1); print(sys.executable)' 2>/dev/null
PYTHON ?= $(or $(shell python$$(cat .python-version) $(WHERE) || \
	(cd / && for name in python3 python3.15 python3.13 python3.12; do $$name $(WHERE) && break; done)), \
	$(error davnet needs Python 3.12 or later; name yours with PYTHON=))
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
# pip compiles nothing, to install faster, so Python must be free to cache what it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test lint docs bench gpu-wheels gpu-check

demo: $(INSTALLED)
	$(BIN)/davnet demo

install: $(INSTALLED)

# One process for each core, and one thread for each process. The tests of threaded kernels set their own counts.
test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal $(TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(wildcard csrc/*.h csrc/*/* tests/emulator/*.h tests/emulator/*.cpp)
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	rm -rf build/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . build/docs
	@echo "Open build/docs/index.html"

bench: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt torch-pointcloud ninja "open3d-cpu; python_version < '3.15'"
	$(BIN)/pip install -q -c constraints.txt --no-deps torch-quickfps torch-fps
	OMP_NUM_THREADS=2 PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m benchmarks $(if $(DATA),--data $(DATA))

# What gpu-check needs besides Python and torch, fetched beforehand on a machine that has a network.
GPU_PYTHON_VERSION ?= 3.12
GPU_PYTHON := $(if $(filter file,$(origin PYTHON)),python3,$(PYTHON))# The one that has torch, not the one we develop on.
DOWNLOAD := $(GPU_PYTHON) -m pip download -q -d .gpu/wheels --only-binary :all: --python-version $(GPU_PYTHON_VERSION)

gpu-wheels:
	rm -rf .gpu/wheels .gpu/site
	$(DOWNLOAD) lazy-loader lightning-utilities plotly pydantic pytest pyyaml rich safetensors shapely tensorboardX typer
	$(DOWNLOAD) --no-deps lightning-fabric torch-fps torch-quickfps

gpu-check:
	test -d .gpu/site || test ! -d .gpu/wheels || \
		$(GPU_PYTHON) -m pip install -q --no-index --no-deps --no-compile --target .gpu/site .gpu/wheels/*.whl
	PYTHONPATH=$(CURDIR):$(CURDIR)/.gpu/site $(GPU_PYTHON) -m benchmarks.gpu_check \
		$(if $(DATA),--data "$(DATA)") $(if $(REPORT),--report "$(REPORT)")

$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(wildcard csrc/*.h csrc/cpu/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile -c constraints.txt -e '.[dev,docs]'
	touch $@
