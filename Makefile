PYTHON ?= python3
BIN := .venv/bin
EXTRAS := report,jobqueue,xarray,pandas,sklearn,gest,onnx
LOWEST ?= .venv-lowest

.PHONY: demo test test-lowest

demo: .venv/installed
	$(BIN)/doe run campaigns/front/campaign.yaml

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --dist worksteal

# The tests, or those in TESTS, on the lowest versions that pyproject.toml allows. The test tools may raise none of them.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[$(EXTRAS)]"
	$(LOWEST)/bin/uv pip freeze --quiet --python $(LOWEST) --exclude-editable > $(LOWEST)/lowest.txt
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --group dev --constraints $(LOWEST)/lowest.txt
	$(LOWEST)/bin/python -m pytest $(TESTS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# Dependency groups need pip 25.1.
.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --group dev --editable ".[$(EXTRAS)]"
	touch $@
