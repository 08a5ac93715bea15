PYTHON ?= $(shell command -v python3.11 || echo python3)
BIN := .venv/bin
LOWEST := .venv/lowest
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
# In the order of the files, so that the console's tests share a browser and short files come last.
IN_PARALLEL := --dist loadfile --no-loadscope-reorder
# One more than the cores, since many tests wait for a server or a child process.
WORKERS ?= $(shell expr $$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN) + 1)

# uv compiles nothing, so with this set each new process would compile every library again.
unexport PYTHONDONTWRITEBYTECODE
export UV_PYTHON_DOWNLOADS := never
export LANGGRAPH_CLI_NO_ANALYTICS := 1

.PHONY: demo quick test lowest lint studio constraints

demo: .venv/core.stamp
	@$(BIN)/surefoot demo

quick: .venv/dev.stamp
	$(BIN)/pytest $(IN_PARALLEL) -n auto -m "not (postgres or browser or processes or slow)"

test: .venv/dev.stamp
	@$(BIN)/python -m tests.programs
	$(BIN)/pytest $(IN_PARALLEL) -n $(WORKERS)

# The tests at the lowest versions that pyproject.toml allows, in an environment of their own.
lowest: $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --constraint constraints.txt --editable ".[dev]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) --upgrade --resolution lowest-direct \
		--editable ".[studio,console,chat,postgres,middleware,mcp,stripe,skills,otel,peers,injection]"
	@$(LOWEST)/bin/python -m tests.programs
	$(LOWEST)/bin/pytest $(IN_PARALLEL) -n $(WORKERS)

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

studio: .venv/dev.stamp
	$(BIN)/langgraph dev --host 127.0.0.1 --no-reload

# Pin the newest versions that pyproject.toml allows. Run the tests before committing them.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --upgrade --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/core.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

.venv/dev.stamp: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	@touch $@ .venv/core.stamp
