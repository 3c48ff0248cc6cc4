# `make demo`, `make dist` and `make test` install what they need. Everything else assumes that it is there.

PYTHON ?= python3
CACHE ?= $(HOME)/.cache/craton
LINT_ENV := $(CACHE)/lint-env
TEST_ENV := $(CACHE)/test-env
BENCH_ENV := $(CACHE)/bench-env
DIST_ENV := $(CACHE)/dist-env

# Always the whole workspace, so that every command shares one set of features and one build.
CARGO_FLAGS := --workspace --locked
TEST_FLAGS := $(CARGO_FLAGS) --features craton-fuzz/libfuzzer
TARGET = $$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
CRATON = $(TARGET)/release/craton

.PHONY: demo build dist test lint docs bench bench-frames

demo: build
	$(CRATON) sql -f examples/airports_per_state.sql

build:
	scripts/install-packages build
	cargo build --release $(CARGO_FLAGS)
	@echo "built $(CRATON)"

# The Python wheel, which holds the command too.
dist: $(DIST_ENV)/ready
	scripts/install-packages build
	$(DIST_ENV)/bin/maturin build --release --out dist

# No Rust test needs the Python module or the fuzz targets. With `--tests` they are built on the dependencies that the tests use.
test:
	scripts/install-packages test
	$(MAKE) $(TEST_ENV)/ready
	cargo test $(TEST_FLAGS)
	cargo build $(TEST_FLAGS) --lib --bins --tests
	CRATON=$(TARGET)/debug/craton $(TEST_ENV)/bin/pytest --quiet tests/python
	CRATON=$(TARGET)/debug/craton $(TEST_ENV)/bin/pytest --quiet python/tests

lint: $(LINT_ENV)/ready
	cargo fmt --all --check
	$(PYTHON) scripts/check_cycles.py
	cargo clippy $(CARGO_FLAGS) --all-targets --features craton-fuzz/targets -- -D warnings
	$(LINT_ENV)/bin/ruff check
	$(LINT_ENV)/bin/ruff format --check
	$(LINT_ENV)/bin/mypy

docs:
	UPDATE_DOCS=1 cargo test $(TEST_FLAGS) --test end_to_end the_reference_page_is_current

# For example: make bench ARGS="filter counties"
bench: build $(BENCH_ENV)/ready
	$(BENCH_ENV)/bin/python -m bench --craton $(CRATON) $(ARGS)

bench-frames: build $(BENCH_ENV)/ready
	$(BENCH_ENV)/bin/python -m bench.frames --craton $(CRATON) $(ARGS)

$(DIST_ENV)/ready: python/requirements.txt
$(LINT_ENV)/ready: scripts/lint-requirements.txt
$(BENCH_ENV)/ready: bench/requirements.txt
$(TEST_ENV)/ready: tests/python/requirements.txt
$(DIST_ENV)/ready $(LINT_ENV)/ready $(BENCH_ENV)/ready $(TEST_ENV)/ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@
