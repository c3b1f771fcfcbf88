# Each target sets up .venv first if need be.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check

demo: .venv/installed
	$(BIN)/dipinto demo

test: .venv/developing
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

check: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

# The two readers that the exports are checked with ask for a video library and an old Pillow.
.venv/developing: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	$(BIN)/pip install --no-deps supervision==0.34.4 iiif-prezi3==3.1.1
	touch $@ .venv/installed
