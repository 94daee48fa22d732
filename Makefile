PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-slow lint format kafka bench chaos pins

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.* ## /\1\t/p' Makefile

demo: .venv/.installed ## The whole loop on an embedded broker; no Docker, no Java
	$(BIN)/rulecast demo $(ARGS)

test: .venv/.installed-dev ## All but the slow tests; one that needs a missing program is skipped
	$(BIN)/pytest --numprocesses 4 --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/.installed-dev ## Build the image and run it under Prometheus; train on a Spark cluster
	$(BIN)/pytest --numprocesses 2 -m slow $(ARGS)

lint: .venv/.installed-dev ## ruff, strict mypy and import-linter
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev ## Format the code
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

kafka: .venv/.installed ## Apache Kafka on 127.0.0.1:9092; needs Java 17 and Maven
	@$(BIN)/python -m tests.support.kafka

bench: .venv/.installed-dev .venv-quix/.installed ## The scorer beside its peers, on real Kafka
	$(BIN)/python -m benchmarks.scorer $(ARGS)
	$(BIN)/python -m benchmarks.scorer.latency

chaos: .venv/.installed-dev ## The long fault suite and the soak, on real Kafka
	$(BIN)/python -m tests.faults.chaos $(ARGS)

pins: ## Pin the newest versions in constraints.txt
	$(PYTHON) -m venv --clear .venv-pins
	.venv-pins/bin/python -m pip install --quiet -e '.[dev]'
	.venv-pins/bin/python -m pip freeze --exclude-editable > constraints.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11+ is needed")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.installed

# Quix Streams pins an older confluent-kafka, so it gets an environment of its own.
.venv-quix/.installed: benchmarks/scorer/quix.txt
	$(PYTHON) -m venv .venv-quix
	.venv-quix/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@
