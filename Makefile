# Each target sets up what it needs, in .venv and .tools.
PYTHON ?= python3
PYTHON_VERSION := $(shell cat .python-version)
# The tests with real servers mostly wait, so three workers suit even two cores.
WORKERS ?= 3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: demo stack test test-slow images lint bench constraints

demo: .venv/product
	$(BIN)/hubbub demo $(ARGS)

stack: .venv/serve
	sh tools/install_servers.sh --stack
	$(BIN)/python -m devstack.stack $(ARGS)

test: .venv/everything
	-sh tools/install_servers.sh
	-sh tools/install_ina.sh
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

# One at a time: some measure how long a recovery takes.
test-slow: .venv/everything
	sh tools/install_servers.sh
	$(BIN)/pytest -m slow $(ARGS)

images: .venv/serve
	sh tools/install_servers.sh --stack
	$(BIN)/python -m devstack.containers $(ARGS)

lint: .venv/everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/everything
	-sh tools/install_servers.sh --stack
	$(BIN)/python -m benchmarks.speed $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version $(PYTHON_VERSION) \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

# Any Python can start this. uv then finds the version that Hubbub needs, or downloads it.
$(BIN)/uv: .python-version
	$(PYTHON) -m venv --clear .venv-setup
	.venv-setup/bin/python -m pip install --quiet --constraint constraints.txt uv
	.venv-setup/bin/uv venv --quiet --clear --seed --python $(PYTHON_VERSION) .venv
	.venv-setup/bin/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt uv
	@rm -r .venv-setup
	@touch $@

.venv/product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	@touch $@

.venv/serve: .venv/product
	$(INSTALL) --editable '.[serve,dev]'
	@touch $@

.venv/everything: .venv/product
	$(INSTALL) --editable '.[serve,train,words,ina,dev]'
	@touch $@ .venv/serve
