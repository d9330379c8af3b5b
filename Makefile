PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The package's folders are mapped, so the editable install is a tree of links to these files.
SOURCES := $(sort $(shell find common backends -name '*.py'))
LINKED := $(VENV)/.linked-$(firstword $(shell echo $(CURDIR) $(SOURCES) | cksum))

.PHONY: run test lint bench gpu

run: $(VENV)/.has-all $(LINKED)
	$(BIN)/trigrad compare

test: $(VENV)/.has-test $(LINKED)
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.has-test $(LINKED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p trigrad

bench: $(VENV)/.has-bench $(LINKED)
	$(BIN)/pytest -q bench --tb=line --benchmark-quiet

gpu: $(VENV)/.has-bench $(LINKED)
	REQUIRE_GPU=1 $(BIN)/pytest -q -m gpu tests bench --benchmark-quiet

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

INSTALL := $(BIN)/pip install -q --config-settings editable_mode=strict

.PRECIOUS: $(VENV)/.has-%
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e '.[$*]'
	rm -f $(VENV)/.linked-*
	touch $@ $(LINKED)

$(LINKED): | $(BIN)/python
	$(INSTALL) --no-deps -e .
	rm -f $(VENV)/.linked-*
	touch $@
