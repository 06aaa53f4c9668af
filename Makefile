ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
VENV := .venv/pyvenv.cfg
ENV := .venv/.installed
DEV := .venv/.installed-dev
EXPLORER := .venv/.installed-explorer
# A build from PyTorch's own index, as in TORCH=cpu or TORCH=cu132. PyPI's has CUDA on Linux only.
TORCH :=
BUILD := $(TORCH:%=.venv/.torch-%)
PICTURES := perturbations routing_map
MAIN_TESTS := tests/explorer/test_page.py tests/explorer/test_input.py

.DEFAULT_GOAL := help
.PHONY: help install demo train explore tensorboard test test-slow test-gpu test-browser test-firefox \
	notebooks lint format doctor bench bench-explore weights pictures clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z%-]+:.*## / {printf "  make %-17s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(VENV):
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit(\
	"capsnet needs Python 3.11 or later, and $(PYTHON) is %d.%d. Try: make $(MAKECMDGOALS) PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv

# Forced, since pip would keep another build. The next install brings what torch depends on.
.venv/.torch-%: | $(VENV)
	$(BIN)/pip install --force-reinstall --no-deps torch torchvision --index-url https://download.pytorch.org/whl/$*
	@rm -f .venv/.torch-*
	@touch $@

$(ENV): pyproject.toml $(BUILD) | $(VENV)
	$(BIN)/pip install -e .
	@touch $@

$(EXPLORER): pyproject.toml $(BUILD) | $(VENV)
	$(BIN)/pip install -e ".[explorer]"
	@touch $@ $(ENV)

$(DEV): pyproject.toml $(BUILD) | $(VENV)
	$(BIN)/pip install -e ".[dev]"
	@touch $@ $(ENV) $(EXPLORER)

install: $(DEV) ## Build .venv for the tests, and with TORCH=cpu no CUDA. Other targets install what they need

demo: $(ENV) ## Train a small CapsNet on the bundled digits
	$(BIN)/python src/train.py experiment=demo $(ARGS)

train: $(ENV) ## Train the paper's model on MNIST, or whatever ARGS="..." says
	$(BIN)/python src/train.py $(ARGS)

explore: $(EXPLORER) ## Look inside the shipped model in the browser, or ARGS="ckpt_path=outputs/RUN"
	$(BIN)/capsnet-explore $(ARGS)

tensorboard: $(ENV) ## Show the runs in outputs/ at http://127.0.0.1:6006
	$(BIN)/tensorboard --logdir outputs --host 127.0.0.1 $(ARGS)

test: $(DEV) ## Run the test suite, offline
	$(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal $(ARGS)

test-slow: $(DEV) ## Test accuracy, installing, and the kernels under other compilers
	$(BIN)/pytest -m slow $(ARGS)

test-gpu: $(DEV) ## Test on CUDA; skips without a GPU
	$(BIN)/pytest -m gpu $(ARGS)

test-browser: $(DEV) ## Test the explorer and TensorBoard's tabs in Chromium
	$(BIN)/pytest -m browser $(ARGS)

test-firefox: $(DEV) ## Run the explorer's main tests in Firefox, or more with ARGS=tests/explorer
	TEST_BROWSER=firefox $(BIN)/pytest -m browser $(MAIN_TESTS) $(ARGS)

notebooks: $(DEV) ## Execute the notebooks, one of which downloads ResNet-18
	$(BIN)/pytest -m notebooks tests/test_notebooks.py $(ARGS)

lint: $(DEV) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(DEV) ## Fix style
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

doctor: $(ENV) ## Report versions and devices, and try each device
	$(BIN)/capsnet-doctor $(ARGS)

bench: $(ENV) ## Time the fast path beside the plain one
	$(BIN)/capsnet-bench $(ARGS)

bench-explore: $(DEV) ## Time the explorer in Chromium, and load its server
	$(BIN)/python -m tests.explorer.benchmark $(ARGS)

weights: $(ENV) ## Train the shipped weights again
	$(BIN)/python src/train.py experiment=shipped hydra.run.dir=outputs/shipped
	$(BIN)/python -m capsnet.tools.ship outputs/shipped

pictures: $(DEV) ## Draw the manual's pictures from the shipped weights, some in Chromium
	$(BIN)/capsnet-figures output=outputs/pictures example_class=7
	mkdir -p docs/images
	cp $(PICTURES:%=outputs/pictures/%.png) docs/images
	$(BIN)/python -m tests.explorer.screenshots

include studies.mk

clean: ## Remove .venv and caches, but no runs or data
	rm -rf .venv dist .*_cache
