PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install -qq --constraint constraints.txt
PACKAGES := adapters approvals content ledger sendoff workflows
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n 4 --dist loadfile
OPENAPI_TYPES := $(BIN)/python client-js/scripts/openapi.py | client-js/node_modules/.bin/openapi-typescript \
	--default-non-nullable=false --empty-objects-unknown --output client-js/src/openapi.ts

.PHONY: demo dev test test-quick test-postgres lint lint-js client-types campaign bench bench-groups bench-mail bench-pages bench-sizes constraints

demo: .venv/.runtime
	$(BIN)/sendoff demo --port $(PORT) $(ARGS)

# Serves a home of its own in .dev-home, and restarts when code, a template or its sendoff.toml changes.
dev: export SENDOFF_HOME := $(CURDIR)/.dev-home
dev: export DATABASE_URL :=
dev: .venv/.dev
	$(BIN)/sendoff agent list  # any command creates the home
	$(BIN)/watchfiles '$(BIN)/sendoff serve --port $(PORT)' $(PACKAGES) templates .dev-home/sendoff.toml

test: .venv/.dev
	$(PYTEST)

test-quick: .venv/.dev
	$(PYTEST) -n 3 -m 'not slow'

# The tests that depend on the database, again on a PostgreSQL server that they start.
test-postgres: .venv/.dev
	$(PYTEST) --postgres

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/deptry $(PACKAGES)

# These two need Node 20. Once client-js/node_modules is there, `make test` runs the TypeScript client's tests too.
lint-js: client-js/node_modules .venv/.dev
	cd client-js && npm run --silent lint
	$(OPENAPI_TYPES) --check || { echo 'The API has changed: run `make client-types`.'; exit 1; }

client-types: client-js/node_modules .venv/.dev
	$(OPENAPI_TYPES)

campaign: .venv/.dev
	$(BIN)/python -m tests.campaign $(ARGS)

bench: .venv/.dev .venv-peers/.ready
	$(BIN)/python -m benchmarks $(ARGS)

bench-groups bench-mail bench-pages bench-sizes: bench-%: .venv/.dev
	$(BIN)/python -m benchmarks.$* $(ARGS)

# Pins the newest versions that pyproject.toml allows.
constraints:
	rm -rf .venv-pins && $(PYTHON) -m venv .venv-pins
	.venv-pins/bin/python -m pip install --quiet --upgrade pip
	.venv-pins/bin/python -m pip install --quiet -e '.[postgres,models]' -e client --group dev --group frameworks
	.venv-pins/bin/python -m pip list --format freeze --exclude-editable --exclude pip --exclude setuptools > constraints.txt
	rm -rf .venv-pins

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sendoff needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) -e .
	touch $@

.venv/.dev: .venv/.runtime client/pyproject.toml
	$(INSTALL) -e '.[postgres,models]' -e client --group dev
	touch $@

# The agent frameworks are large. Without them, their tests skip.
.venv/.frameworks: .venv/.dev
	$(INSTALL) --group frameworks
	touch $@

client-js/node_modules: client-js/package-lock.json
	cd client-js && npm ci --no-audit --no-fund --loglevel error
	touch $@

.venv-peers/.ready: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet -r $<
	touch $@
