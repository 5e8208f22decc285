PYTHON ?= python3
BIN := .venv/bin

export PATH := $(CURDIR)/$(BIN):$(PATH)
export MLFLOW_DISABLE_TELEMETRY := true
export MLFLOW_MODEL_CATALOG_URI :=
export HF_HUB_DISABLE_TELEMETRY := 1
# Modules are compiled when first imported, not at install. The result must be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench lock

demo: .venv/.local
	$(BIN)/driftlab run experiment=demo
	@echo "To compare these runs in MLflow: $(BIN)/driftlab ui"

# Many tests wait for a server, so two cores keep three workers going.
test: .venv/.dev
	$(BIN)/pytest -n 3 --dist loadscope --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed

# Pins what is installed now. A local build tag such as +cpu would not resolve elsewhere.
lock:
	$(BIN)/pip list --format freeze --exclude driftlab --exclude pip | sed 's/+cpu$$//' > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "driftlab needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/.local .venv/.dev: .venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --no-compile -c constraints.txt -e ".[$*]"
	@touch $@
