PYTHON ?= python3
PROJECT := ".[dev,addons,onnx,tracks]"
BIN := .venv/bin
SERVER_BIN := .venv-server/bin
STUDIO_BIN := .venv-studio/bin
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" TFDET_SERVER_PYTHON="$(CURDIR)/$(SERVER_BIN)/python" $(BIN)/python -m pytest

# Label Studio and the tests start Python dozens of times, and would compile their imports at each start.
unexport PYTHONDONTWRITEBYTECODE
COMPILE ?= --compile

# uv installs several times faster than pip, but reads none of pip's configuration. So it is given pip's index,
# and if that is not enough, pip does the job.
PIP_INDEX = $${PIP_INDEX_URL:-$$($(BIN)/python -m pip config get global.index-url 2>/dev/null)}
install_into = index=$(PIP_INDEX); \
	env $${index:+UV_INDEX_URL=$$index} $(BIN)/uv pip install --quiet --python $(1)/bin/python $(2) \
	|| $(BIN)/python -m pip --python $(1)/bin/python install --quiet $(2)

PARALLEL := -n 2 --dist loadscope --no-loadscope-reorder

.PHONY: demo studio test test-full test-slow test-studio lint install lock

demo: install
	$(BIN)/python examples/demo.py demo

studio: install .venv-studio/installed
	$(BIN)/python examples/studio.py studio $(ARGS)

test: install .venv-server/installed
	$(PYTEST) $(PARALLEL) -m "not slow and not studio"

test-slow: install .venv-server/installed
	$(PYTEST) $(PARALLEL) -m "slow and not exhaustive"

test-studio: install .venv-studio/installed
	$(PYTEST) tests/studio/test_real.py tests/studio/test_status_page.py tests/serving/test_page.py

test-full: test test-slow test-studio
	$(PYTEST) $(PARALLEL) -m exhaustive

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("tfdet needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "uv>=0.13,<0.14"

.venv/installed: setup.cfg requirements.lock | $(BIN)/uv
	$(call install_into,.venv,$(COMPILE) -c requirements.lock -e $(PROJECT))
	touch $@

# The TensorFlow of the pinned server image, without tfdet: exports must load there too.
.venv-server/installed: tests/server-requirements.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-server
	$(call install_into,.venv-server,--no-compile -r tests/server-requirements.txt)
	touch $@

# Label Studio's pins clash with tfdet's.
.venv-studio/installed: requirements-studio.lock | $(BIN)/uv
	$(PYTHON) -m venv --without-pip .venv-studio
	$(call install_into,.venv-studio,--no-compile --no-deps -r requirements-studio.lock)
	touch $@

lock:
	$(PYTHON) -m venv --clear .venv-lock
	.venv-lock/bin/python -m pip install --quiet -e $(PROJECT)
	{ head -n 1 requirements.lock; .venv-lock/bin/python -m pip freeze --exclude-editable; } > .venv-lock/lock
	mv .venv-lock/lock requirements.lock
