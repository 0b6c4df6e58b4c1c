# Needs only python3 and make. uv does the rest, and is installed into .tools/ if it is missing.
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/bin/uv)
BIN := .venv/bin

# Tests and benchmarks run one process a core, so more BLAS threads would only compete.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 VECLIB_MAXIMUM_THREADS=1

.PHONY: demo test lint notebooks benchmark wheel setup

demo: setup
	$(BIN)/bayesreg report bayesreg/data/river.csv --y conductance --x time --out demo-report

test: setup
	$(ONE_THREAD) $(BIN)/pytest -q -rs -n auto --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make notebooks JUPYTER_FLAGS=--inplace` also stores the new outputs.
notebooks: setup
	$(ONE_THREAD) PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter-execute $(JUPYTER_FLAGS) notebooks/*.ipynb

# `make benchmark DATA=FOLDER` adds the data sets that cannot be shipped; PEERS=FOLDER is where peers are installed.
# RSCRIPT=PATH names an R with mgcv for the real tables.
PEERS := benchmarks/.peers
WITH_DATA = $(if $(DATA),--data "$(DATA)")
BENCHMARK := $(ONE_THREAD) $(BIN)/python -m benchmarks
METHODS := $(subst /,.,$(patsubst benchmarks/%.py,%,$(wildcard benchmarks/*supervised/[a-z]*.py)))

benchmark: | $(UV)
	$(UV) sync --locked --inexact --group bench
	$(BENCHMARK).field --peers "$(PEERS)" $(WITH_DATA) $(if $(RSCRIPT),--rscript "$(RSCRIPT)")
	$(BENCHMARK).speed --peers "$(PEERS)"
	$(BENCHMARK).answers
	$(BENCHMARK).accuracy --peers "$(PEERS)" $(WITH_DATA)
	for name in $(METHODS); do $(BENCHMARK).$$name || exit 1; done
	for part in exact sbc terms real hourly sizes hsgp200 hsgp2000 latent; do $(BENCHMARK).posterior $$part || exit 1; done

wheel: | $(UV)
	$(UV) build --wheel --clear

setup: | $(UV)
	$(UV) sync --locked --inexact

# From the root folder, so that pyenv does not insist on .python-version: any python3 can host uv.
.tools/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.tools"
	.tools/bin/python -m pip install --quiet --disable-pip-version-check uv
