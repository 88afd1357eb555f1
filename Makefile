# TensorFlow has no build for Python 3.15 yet, so .python-version names the one to use.
VERSION := $(shell cat .python-version)
PYTHON ?= $(shell for p in python$(VERSION) python3.13 python3.12 python3; do \
	$$p -c 'import sys; assert (3, 12) <= sys.version_info < (3, 15)' 2>/dev/null \
	&& { echo $$p; exit; }; done; uv python find $(VERSION) 2>/dev/null)
BIN := .venv/bin
INSTALLED := .venv/installed
DEMO := runs/demo

.PHONY: install demo test test-slow test-torch lint
install: $(INSTALLED)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "rs-jax needs Python $(VERSION): get it with 'uv python install $(VERSION)' or from python.org, or run make PYTHON=/path/to/python."; exit 2; }
	"$(PYTHON)" -m venv .venv

$(INSTALLED): pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement requirements.txt --editable '.[dev]'
	@touch $@

$(DEMO)/scenes: | $(INSTALLED)
	$(BIN)/rs-jax generate $@ --train 1 --val 0 --test 4

demo: $(INSTALLED) $(DEMO)/scenes
	$(BIN)/python train.py --config demo_detection --workdir $(DEMO)/detection
	$(BIN)/rs-jax evaluate $(DEMO)/detection --split test
	$(BIN)/rs-jax predict $(DEMO)/detection $(DEMO)/scenes/test/images --out $(DEMO)/pictures/found.png
	$(BIN)/python train.py --config demo_grounding --workdir $(DEMO)/grounding
	$(BIN)/rs-jax evaluate $(DEMO)/grounding --split test
	$(BIN)/rs-jax evaluate $(DEMO)/grounding --split test --shuffle-phrases
	$(BIN)/rs-jax predict $(DEMO)/grounding $(DEMO)/scenes/test/images --out $(DEMO)/pictures/meant.png \
		--text "the leftmost target" --text "the target furthest to the east"
	@echo "The pictures are in $(DEMO)/pictures."

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -m "not slow and not torch" --numprocesses 2 --dist loadfile

test-slow: $(INSTALLED)
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadfile

# PyTorch is several gigabytes, and only these comparisons need it. It stays off the normal path.
.venv/torch: | $(INSTALLED)
	$(BIN)/pip install --quiet --no-compile --target $@.part --constraint requirements.txt --group torch
	mv $@.part $@

test-torch: .venv/torch
	PYTHONPATH=.venv/torch $(BIN)/pytest tests/core -m torch
