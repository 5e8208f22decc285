PYTHON ?= python3
BIN := .venv/bin

export PATH := $(CURDIR)/$(BIN):$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true
export MLFLOW_MODEL_CATALOG_URI :=
export HF_HUB_DISABLE_TELEMETRY := 1
# Modules are compiled when first imported, not at install. The result must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint bench lock reference

demo: .venv/.local
	$(BIN)/driftlab run experiment=demo
	@echo "To compare these runs in MLflow: $(BIN)/driftlab ui"

# Many tests wait for a server, so two cores keep three workers going.
test: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadscope --no-loadscope-reorder

# The core tests, beside the oldest releases that an application may hold driftlab to.
LOWEST := .tools/lowest/bin
test-lowest: | $(BIN)/python
	$(BIN)/python -m venv .tools/lowest
	$(LOWEST)/pip install -q uv
	$(LOWEST)/uv pip install -q --python $(LOWEST)/python -r tests/lowest.txt -e .
	$(LOWEST)/pytest -p no:cacheprovider -m "not model and not server and not browser" \
		tests/applications tests/providers/test_function.py tests/runner/test_measuring.py \
		tests/stats/test_gate.py tests/tracking/test_mlflow.py \
		--ignore tests/applications/test_frameworks.py --ignore tests/applications/test_langgraph.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed

reference: .venv/.dev
	$(BIN)/python -m driftlab.cli.reference > docs/reference.md
	$(BIN)/python -m driftlab.bundle.schemas docs/schemas

# Pins what is installed now. A local build tag such as +cpu would not resolve elsewhere.
lock:
	$(BIN)/pip list --format freeze --exclude driftlab --exclude pip | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "driftlab needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.local .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --no-compile -c constraints.txt -e ".[$*]"
	@touch $@
