# Each target sets up what it needs. PYTHON=... chooses the interpreter for the virtual environment.
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11
ACTIONLINT_VERSION := 1.7.12
TIERS := $(BIN)/python -m vdi_testkit.vdi.tiers

# The tests start the product hundreds of times. Without cached bytecode, each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-rest test-all coverage test-hibernation test-release smoke soak screenshots pictures bench bench-streaming lint venv generate

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-17s %s\n", $$1, $$2}' Makefile

demo: $(INSTALLED) ## Run a sample desktop on a throwaway cluster, until Ctrl-C
	@exec $(BIN)/python -m vdi_testkit.vdi.demo $(DEMO_FLAGS)

test: $(INSTALLED) ## Run the unit tests, envtest, and the main path on a real desktop
	@exec $(TIERS) quick $(TEST_FLAGS)

test-rest: $(INSTALLED) ## Run what `make test` leaves out: the slow tests, and the rest on real clusters
	@exec $(TIERS) rest $(TEST_FLAGS)

test-all: $(INSTALLED) ## Run both of the above
	@exec $(TIERS) all $(TEST_FLAGS)

coverage: $(INSTALLED) ## Run what `make test-all` does, and report the product's coverage
	@exec $(TIERS) all --coverage $(TEST_FLAGS)

test-hibernation: $(INSTALLED) ## Hibernate real desktops on two nodes under QEMU. Needs root
	@exec $(BIN)/pytest --cluster=embedded tests/hibernation $(TEST_FLAGS)

test-release: $(INSTALLED) ## Publish a release to a registry on loopback, and install it from there. Needs root
	@exec $(BIN)/pytest --cluster=embedded tests/release $(TEST_FLAGS)

smoke: $(INSTALLED) ## Run the unit tests and the main path on envtest
	@exec $(TIERS) smoke $(TEST_FLAGS)

soak: $(INSTALLED) ## Run 40 examples of the state machine. SEED=... repeats an order of events
	@seed=$(or $(SEED),$$(date +%s)); echo "SEED=$$seed"; SOAK_SEED=$$seed SOAK_EXAMPLES=$(or $(EXAMPLES),40) \
	  $(BIN)/pytest tests/integration/replicas/test_state_machine.py

screenshots: $(INSTALLED) ## Save every screen at three sizes, light and dark. SCREENSHOTS=... names the folder
	$(BIN)/pytest tests/integration/screens/screenshots.py $(TEST_FLAGS)

pictures: $(INSTALLED) ## Remake the pictures in docs/. Needs root, or Docker and CLUSTER=kind
	$(BIN)/pytest tests/integration/screens/pictures.py
	$(BIN)/pytest tests/integration/screens/pictures.py --cluster=$(or $(CLUSTER),embedded)

bench: $(INSTALLED) ## Measure the operator's cost beside its peers, up to 10,000 sessions
	$(BIN)/python benchmarks/scale.py $(BENCH_FLAGS)

bench-streaming: $(INSTALLED) ## Measure the agent's video beside plain VNC and Selkies. Needs root
	$(BIN)/python -m benchmarks.streaming $(BENCH_FLAGS)

lint: $(INSTALLED) ## Check style, types, layers, scripts, the workflows, and that generated files are fresh
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate.py --check
	$(BIN)/python scripts/lint_scripts.py
	"$$($(BIN)/python -m vdi_testkit.binaries actionlint $(ACTIONLINT_VERSION))" .github/workflows/*.yaml

venv: $(INSTALLED) ## Only install the pinned Python packages into .venv

generate: $(INSTALLED) ## Write the files that are generated from the models
	$(BIN)/python scripts/generate.py

$(INSTALLED): requirements/dev.txt pyproject.toml | $(BIN)/pip
	@echo "Installing the pinned Python packages into .venv"
	@$(BIN)/pip install --quiet --require-hashes --requirement requirements/dev.txt
	@$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@touch $@

$(BIN)/pip:
	@scripts/create-venv.sh $(PYTHON)
