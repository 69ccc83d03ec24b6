PYTHON ?= $(shell command -v python3.11 || command -v python3)
PORT ?= 9092
BIN := .venv/bin

.PHONY: demo test quick lint kafka deploy bench

demo: .venv/installed
	$(BIN)/monitor demo $(ARGS)

# The tests start hundreds of processes, none of which should compile the source again or start
# threads for numpy.
test quick lint: export PYTHONDONTWRITEBYTECODE =
test quick: export OPENBLAS_NUM_THREADS = 1
test quick: export OMP_NUM_THREADS = 1
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder

# The longest tests mostly wait for servers, so four at once suit even two cores.
test: .venv/installed-dev
	$(PYTEST) -n 4 $(ARGS)

# With nothing on PATH, a test that needs any installed program skips by itself.
quick: .venv/installed-dev
	PATH=/nonexistent $(PYTEST) -n auto --maxprocesses 8 -rfE -m 'not integration and not slow' $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# Apache Kafka on loopback. Needs Java 17 and Maven.
kafka: .venv/installed
	$(BIN)/python -m tests.support.broker $(PORT)

# Write the generated files in deploy/ again, from config.yaml.
deploy: .venv/installed
	$(BIN)/monitor generate rules > deploy/rules.yaml
	$(BIN)/monitor generate rules --format prometheusrule > deploy/prometheusrule.yaml
	$(BIN)/monitor generate dashboard > deploy/dashboard.json
	cp config.yaml deploy/rules.yaml deploy/dashboard.json deploy/helm/classifier-monitor/files/
	echo 'cluster: {shards: 16}' | cat config.yaml - | $(BIN)/monitor generate rules --config /dev/stdin \
		> deploy/helm/classifier-monitor/files/cluster-rules.yaml

# This service and its peers, on the same events. Needs Linux, JDK 17 and Maven.
bench: .venv/installed
	$(BIN)/python -m benchmarks.throughput $(ARGS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

# Most modules of these packages are never imported, so each is compiled only on first use.
.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile --editable '.[dev]'
	touch $@
