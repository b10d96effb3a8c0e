PYTHON ?= python3
# uv is installed into .tools when the machine has none.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --quiet --python $(PYTHON)
DEV := $(RUN) --extra dev

.PHONY: demo test lint fuzz mutants docs bench install-check clean

demo: | $(UV)
	$(RUN) python examples/hash_keys.py

test: | $(UV)
	$(DEV) pytest -n auto --maxprocesses 8 $(ARGS)

lint: | $(UV)
	$(DEV) ruff check .
	$(DEV) ruff format --check .
	$(DEV) mypy
	$(DEV) lint-imports

fuzz: | $(UV)
	PYTHONPATH=tests $(DEV) python -m fuzz $(ARGS)

mutants: | $(UV)
	$(DEV) python tests/mutants.py $(ARGS)

docs: | $(UV)
	$(RUN) python docs/make_builtins.py > docs/builtins.md
	$(RUN) python docs/make_op_reference.py
	$(RUN) python docs/make_pass_table.py
	$(RUN) python docs/make_editor_files.py

bench: | $(UV)
	$(RUN) --extra bench python benchmarks/kernels.py $(ARGS)

install-check: | $(UV)
	UV=$(abspath $(UV)) PYTHON=$(PYTHON) bash .ci/install-check

clean:
	rm -rf .venv .tools build dist *.egg-info uv.lock
	touch pyproject.toml  # or uv would reuse an install that points into build/

.tools/bin/uv:
	$(PYTHON) -m pip install --quiet --target .tools uv \
		|| { $(PYTHON) -m venv .tools && .tools/bin/pip install --quiet uv; }
