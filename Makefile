# Needs only Python 3.11 or later. uv is used from the PATH, or else installed into .tools/.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
INTERPRETER = $$($(PYTHON) -c 'import sys; print(sys.executable)')
# The newest JAX needs a later Python than we do. Where uv finds none, conda-forge has one.
NEWEST_PYTHON := >=3.13,<3.16
CONDA_PYTHON := .tools/python/bin/python
NEWEST_TESTS := core tests/runtime tests/stored/test_golden.py tests/profiles/test_equations.py \
	tests/signs/test_compiled.py tests/signs/test_default.py tests/signs/test_paper.py
READY := .venv/.installed

.PHONY: demo test lint setup pins lowest newest

demo: $(READY)
	.venv/bin/trustream demo

# More workers than a small machine has cores, since the tests on Kafka mostly wait.
test: $(READY)
	.venv/bin/pytest -n 4 --dist loadgroup -m "not slow"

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
	.venv-lowest/bin/pytest -n 4 --dist loadgroup -m "not slow"

# Run the core's tests and the golden results on the newest JAX, and the newest of all else.
newest: | $(UV)
	python=$$($(UV) python find --no-project '$(NEWEST_PYTHON)' 2>/dev/null) \
		|| { python=$(CONDA_PYTHON); $(MAKE) $$python; } \
		&& $(UV) venv --quiet --allow-existing --python "$$python" .venv-newest
	$(UV) pip install --quiet --python .venv-newest --upgrade --editable . \
		hypothesis pytest pytest-timeout pytest-xdist
	.venv-newest/bin/python -c 'import jax; print("JAX", jax.__version__)'
	.venv-newest/bin/pytest -n 2 --dist loadgroup -m "not slow and not data" $(NEWEST_TESTS)

$(CONDA_PYTHON):
	micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/python" --channel conda-forge \
		'python$(NEWEST_PYTHON)'

$(READY): pyproject.toml requirements.lock | $(UV)
	$(UV) venv --quiet --allow-existing --python "$(INTERPRETER)" .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.lock --editable .
	touch $@

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv \
		|| ($(PYTHON) -m venv --clear .tools && .tools/bin/python -m pip install --quiet uv)
