# Needs only Python 3.11 or later. uv is used from the PATH, or else installed into .tools/.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
INTERPRETER = $$($(PYTHON) -c 'import sys; print(sys.executable)')
READY := .venv/.installed

.PHONY: demo test lint setup pins lowest

demo: $(READY)
	.venv/bin/trustream demo

test: $(READY)
	.venv/bin/pytest -n 2 --dist loadgroup -m "not slow"

lint: $(READY)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

setup: $(READY)

# Move the pinned versions to the newest that pyproject.toml allows.
pins: | $(UV)
	$(UV) export --upgrade --quiet --no-hashes --no-header --no-annotate --no-emit-project \
		--output-file requirements.lock

# Run the demo and the tests on the oldest versions that pyproject.toml allows.
lowest: | $(UV)
	$(UV) venv --quiet --clear --python "$(INTERPRETER)" .venv-lowest
	$(UV) pip install --quiet --python .venv-lowest --compile-bytecode --resolution lowest-direct \
		--requirement pyproject.toml --all-extras --group dev --editable .
	.venv-lowest/bin/trustream demo
	.venv-lowest/bin/pytest -n 2 --dist loadgroup -m "not slow"

$(READY): pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python "$(INTERPRETER)" .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock --editable .
	touch $@

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv \
		|| ($(PYTHON) -m venv --clear .tools && .tools/bin/python -m pip install --quiet uv)
