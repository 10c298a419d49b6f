PYTHON ?= python3
# Pinned so that development and CI test one version. `pyproject.toml` keeps a range for users.
TORCH ?= torch==2.13.0
BIN := .venv/bin
VIEW := build/view

.PHONY: demo test test-slow bench setup lint clean

demo: .venv/installed  # For example: make demo ARGS="--data mnist"
	$(BIN)/polyplus demo $(ARGS)

test: lint setup
	$(BIN)/pytest $(ARGS)

test-slow: setup
	$(BIN)/pytest -m slow $(ARGS)

bench: setup
	$(BIN)/polyplus bench $(ARGS)

setup: .venv/installed
	$(BIN)/polyplus setup

# mypy and import-linter need the package as one folder, so they get one made of links.
lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	rm -rf $(VIEW) && mkdir -p $(VIEW)/polyplus
	for part in src/polyplus/* golden hdl sim synth; do ln -s "../../../$$part" $(VIEW)/polyplus/; done
	$(BIN)/mypy
	PYTHONPATH=$(VIEW) $(BIN)/lint-imports

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install $(TORCH)
	$(BIN)/pip install --editable '.[dev]'
	touch $@

clean:
	rm -rf build dist *.egg-info
