# Each target makes the virtual environment it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
WIDTHS := 128 256 512

.PHONY: demo test lint bench

demo: $(VENV)/with-demo
	$(BIN)/python examples/demo.py

# Everything at this CPU's vector width, then the kernels at each width with bounds checked.
test: $(VENV)/with-dev
	$(BIN)/pytest -q -n auto --dist loadfile
	for bits in $(WIDTHS); do \
		FASTML_VECTOR_BITS=$$bits NUMBA_BOUNDSCHECK=1 \
		$(BIN)/pytest -q -n auto --dist loadfile tests/kernels || exit; \
	done

lint: $(VENV)/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench K=kmeans` runs a part. Pinning OpenBLAS to an older CPU would slow the peers.
bench: $(VENV)/with-bench
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/pytest -q bench -k "$(K)"

$(VENV)/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
