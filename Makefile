# Each target installs the system packages that it needs. docs/building.md describes them all.

PYTHON ?= python3
CACHE ?= $(HOME)/.cache/craton
LINT_ENV := $(CACHE)/lint-env
TEST_ENV := $(CACHE)/test-env
BENCH_ENV := $(CACHE)/bench-env
DIST_ENV := $(CACHE)/dist-env

# The whole workspace shares one set of features, and so one build of the dependencies.
CARGO_FLAGS := --workspace --locked
TEST_FLAGS := $(CARGO_FLAGS) --features craton-fuzz/libfuzzer
TARGET = $$(cargo metadata --format-version 1 --no-deps | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
CRATON = $(TARGET)/release/craton

.PHONY: demo command build dist check-dist test lint docs bench bench-frames geos

demo: command
	$(CRATON) sql -f examples/airports_per_state.sql

# The command alone. It gives the dependencies the same features as the workspace does.
command: geos
	cargo build --release --locked --package craton-cli
	@echo "built $(CRATON)"

# The command and the Python module.
build: geos
	cargo build --release $(CARGO_FLAGS)

geos:
	scripts/install-packages build
	scripts/build-geos $(CACHE)

# The Python wheel, which installs the command too, and an archive of the command alone.
dist: command $(DIST_ENV)/ready
	$(DIST_ENV)/bin/python scripts/package.py $(CRATON)

# Installs what `make dist` made in a Debian root that has no GDAL and no compiler. It uses sudo.
check-dist:
	scripts/install-packages check-dist
	scripts/check-dist --root $(CACHE)/bare-root

# No Rust test needs the Python module or the fuzz targets. With `--tests` they are built on the dependencies that the tests use.
test: geos
	scripts/install-packages test
	$(MAKE) $(TEST_ENV)/ready
	cargo test $(TEST_FLAGS)
	cargo build $(TEST_FLAGS) --lib --bins --tests
	CRATON=$(TARGET)/debug/craton $(TEST_ENV)/bin/pytest --quiet tests/python
	CRATON=$(TARGET)/debug/craton $(TEST_ENV)/bin/pytest --quiet python/tests

lint: geos $(LINT_ENV)/ready
	cargo fmt --all --check
	$(PYTHON) scripts/check_cycles.py
	cargo clippy $(CARGO_FLAGS) --all-targets --features craton-fuzz/targets -- -D warnings
	cargo check --locked --package craton --no-default-features
	$(LINT_ENV)/bin/ruff check
	$(LINT_ENV)/bin/ruff format --check
	$(LINT_ENV)/bin/mypy
	if command -v actionlint >/dev/null; then actionlint; else echo "actionlint is not installed: skipped the workflows"; fi

docs: geos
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
