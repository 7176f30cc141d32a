PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraints requirements.lock

.PHONY: demo test lint bench fuzz fuzz-parsers lock

demo: .venv/product
	mkdir -p build
	$(BIN)/regraft optimize fixtures/demo/shapes.pb -o build/shapes.pb --verify --inputs fixtures/demo/inputs.npz
	$(BIN)/regraft memory build/shapes.pb --inputs fixtures/demo/inputs.npz

test: .venv/tools
	$(BIN)/pytest -q -n 2

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	$(BIN)/lint-imports

fuzz: .venv/tools
	$(BIN)/python scripts/fuzz.py --graphs 20000

fuzz-parsers: .venv/product
	$(INSTALL) --group fuzz
	$(BIN)/python scripts/fuzz_parsers.py wire
	$(BIN)/python scripts/fuzz_parsers.py checkpoint
	$(BIN)/python scripts/fuzz_parsers.py text

bench: .venv/tools
	$(BIN)/python -m compileall -q *.py graph optimizer passes
	$(BIN)/python tests/benchmarks/serving.py
	$(BIN)/python tests/benchmarks/beside_tensorflow.py
	$(BIN)/python tests/benchmarks/many_consts.py
	$(BIN)/python tests/benchmarks/budget.py
	$(BIN)/pytest -q -s tests/benchmarks/test_*.py
	$(BIN)/python tests/benchmarks/large_saved_model.py

# TensorFlow asks for another h5py on each Python, so no one pin of it would do.
lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --group test --group lint --group fuzz \
		--no-header --no-annotate --no-emit-package h5py pyproject.toml -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/product: pyproject.toml requirements.lock | $(BIN)/uv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q *.py graph optimizer passes
	touch $@

.venv/tools: .venv/product
	$(INSTALL) --editable . --group test --group lint
	touch $@
