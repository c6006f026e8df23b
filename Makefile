PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test pytest lint

demo: .venv/installed
	$(BIN)/graphbert run data/shop --entity customers --forecast "count(orders) > 0" --horizon 30d

# Lint has one thread, so it runs beside the tests.
test: .venv/installed
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: .venv/installed
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
