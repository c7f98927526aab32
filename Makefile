# Every target sets up what it needs inside $(VENV), and none needs root.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip

# PyPI's torch for Linux brings gigabytes of CUDA libraries, so a machine without a GPU tries the CPU build first:
# from wherever pip already looks, then from PyTorch's index. If neither has it, PyPI's build is installed.
CPU_TORCH = torch==2.13.0+cpu
CPU_INDEX = https://download.pytorch.org/whl/cpu

.PHONY: demo install test lint docs pictures test-handover saved-example

demo: install
	mkdir -p demo
	$(BIN)/causalvae dataset insurance -o demo/farmers.csv
	$(BIN)/causalvae learn demo/farmers.csv --randomised opt_out --after insured \
		-o demo/result.json -o demo/report.html -o demo/graph.dot $(if $(shell command -v dot),-o demo/graph.svg)
	$(BIN)/causalvae effect demo/result.json opt_out insured

install: $(VENV)/.installed

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist worksteal

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

# Apart from `test`, because DoWhy holds SciPy back to an older release.
test-handover: $(VENV)/.dev
	$(PIP) install -e ".[handover]"
	$(BIN)/python -c "import causallearn, dowhy, pgmpy"
	$(BIN)/python -m pytest tests/docs/test_examples.py -k handover
	$(BIN)/python -m pytest tests/io/graphs/test_readers.py tests/lab/test_other_tools.py

pictures: $(VENV)/.dev
	$(BIN)/python docs/studies/pictures.py

# Run once for each new format version. The files of earlier versions never change.
saved-example: install
	$(BIN)/python tests/io/saved/write_example.py

$(VENV)/.torch:
	@$(PYTHON) -c 'import sys; sys.exit("causalvae needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		echo "Looking for the CPU build of torch"; \
		$(PIP) install --quiet --no-deps $(CPU_TORCH) 2>/dev/null \
		|| $(PIP) install --quiet --no-deps --retries 0 --timeout 10 --index-url $(CPU_INDEX) $(CPU_TORCH) 2>/dev/null \
		|| echo "It is out of reach, so PyPI's larger build will be used"; \
	fi
	touch $@

$(VENV)/.installed: pyproject.toml | $(VENV)/.torch
	$(PIP) install -e .
	touch $@

$(VENV)/.dev: pyproject.toml | $(VENV)/.torch
	$(PIP) install -e ".[dev]"
	touch $@ $(VENV)/.installed
