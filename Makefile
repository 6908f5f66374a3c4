PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint bench

demo: $(INSTALLED)
	$(BIN)/davnet demo

test: $(INSTALLED)
	$(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/clang-format --dry-run --Werror $(wildcard csrc/*.h csrc/*/*)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/pip install -q -c constraints.txt torch-pointcloud==0.0.18
	$(BIN)/pip install -q --no-deps torch-quickfps==2.1.0
	$(BIN)/python -m benchmarks.votenet $(if $(DATA),--data $(DATA))

$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(wildcard csrc/*.h csrc/cpu/*)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@
