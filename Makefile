PYTHON ?= python3.14
BIN := .venv/bin
IS_SUPPORTED := -c 'import sys; sys.exit(sys.version_info[:2] != (3, 14))' 2>/dev/null

.PHONY: install demo test test-js check-types compile-kernels test-all bench gpu-check

install: .venv/installed

# The tests' references for tracking metrics and OpenLABEL ask for a second OpenCV, which would overwrite ours.
.venv/installed: pyproject.toml constraints.txt
	@$(BIN)/python $(IS_SUPPORTED) || $(PYTHON) $(IS_SUPPORTED) || { \
	  echo "rise-ray needs Python 3.14, since Ray has no 3.15 build, and '$(PYTHON)' is missing or another version."; \
	  echo "Install it with 'uv python install 3.14', with 'pyenv install 3.14' or from https://www.python.org/downloads/."; \
	  echo "If it is not on the PATH, run 'make PYTHON=/path/to/python3.14'."; \
	  exit 1; } >&2
	$(BIN)/python $(IS_SUPPORTED) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	$(BIN)/pip install --constraint constraints.txt --no-deps trackeval vcd
	touch $@

demo: install
	$(BIN)/rise demo --out runs/demo

# Only these checks need Node.js: the review app is served as it is, with no build step.
test-js:
	@node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' 2>/dev/null && command -v npm >/dev/null || { \
	  echo "The JavaScript checks of 'make test' need Node.js 26 or later with npm, and it is missing or older."; \
	  echo "Install it with 'nvm install 26' or 'conda install -c conda-forge nodejs=26'. rise itself does not need it."; \
	  exit 1; } >&2
	@$(MAKE) --no-print-directory --silent node_modules/installed
	npm run check

node_modules/installed: package.json package-lock.json
	npm ci --include=dev --ignore-scripts
	touch $@

test: test-js install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	@$(MAKE) --no-print-directory --jobs 2 check-types compile-kernels
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup -m 'not slow'

check-types:
	$(BIN)/mypy

# Otherwise each test process and each Ray worker would compile them.
compile-kernels:
	$(BIN)/python -m tests.compile_kernels

test-all: test
	$(BIN)/pytest -m slow

bench: install
	set -e; for script in tests/benchmarks/[a-z]*.py; do echo "== $$script"; $(BIN)/python $$script; done

gpu-check: install
	$(BIN)/python -m scripts.gpu_check
