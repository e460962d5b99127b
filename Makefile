PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PYTHONS ?= python3.11 python3.13
BASELINE := tests/compatibility/api.binpb

# Tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test bench bench-floods bench-peers lint format proto docs pins faults baseline fixture wheels test-wheels

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/playgate demo

test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile -q -rs

bench: install
	$(BIN)/python -m tests.benchmarks.targets $(OPTIONS)

bench-floods: install
	$(BIN)/python -m tests.benchmarks.floods $(OPTIONS)

# One peer listens on every interface, so they all run in a network that has only loopback.
ISOLATED = unshare --net $(if $(filter 0,$(shell id -u)),,--map-current-user --keep-caps)
bench-peers: install
	$(BIN)/python -m tests.benchmarks.peers
	$(ISOLATED) sh -c 'ip link set lo up && $(BIN)/python -m tests.benchmarks.targets --peers $(OPTIONS)'

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf breaking --against $(BASELINE)
	$(BIN)/python proto/generate.py --check

format: install
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

proto: install
	$(BIN)/python proto/generate.py

docs: install
	for script in docs/generate_*.py; do $(BIN)/python $$script || exit; done

faults: install
	$(BIN)/python -m tests.faults.storm $(OPTIONS)
	$(if $(filter 0,$(shell id -u)),FULL_DISK=1 unshare --mount $(BIN)/pytest -q tests/operations/test_supervision.py,@echo 'The full disk needs root.')

wheels: install
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist . deploy/playgate-client/

test-wheels: wheels
	PYTHONS="$(PYTHONS)" $(BIN)/pytest -q --timeout 900 tests/packaging/installed_wheels.py

# At a release: the API that later ones must not break, and a store that they must open.
baseline: install
	$(BIN)/buf build --exclude-source-info --output $(BASELINE)

fixture: install
	$(BIN)/python -m tests.compatibility.make_store

# Pins what is installed now, so that every checkout gets the same versions.
# An Intel Mac takes an older cryptography, as pyproject.toml says.
pins:
	$(BIN)/python -m pip freeze --exclude-editable \
	| sed "/^cryptography==/s/$$/; sys_platform != 'darwin' or platform_machine != 'x86_64'/" > constraints.txt
