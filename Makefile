BIN := .venv/bin
INSTALLED := .venv/installed

# uv installs no bytecode, so with this set, every process would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-cluster lint

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml scripts/setup.sh scripts/spacy-model.sh
	scripts/setup.sh
	touch $@

# For example: make demo ARGS="--relations my.csv"
demo: $(INSTALLED)
	$(BIN)/depmask demo $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-cluster: $(INSTALLED)
	scripts/cluster-tools.sh
	PATH="$(CURDIR)/.venv/cluster-tools/bin:$$PATH" $(BIN)/pytest -m cluster $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
