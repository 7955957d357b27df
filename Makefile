# Every target installs what it needs into $(VENV) first. See docs/getting-started.md.
# Give these on the command line, as in: make render RECIPE=landes_dense FRAMES=1000
RECIPE = landes_dense
FRAMES =
SEED =
DATE =
OUT =
MODEL = goose
FOOTAGE =
REAL =
RUN =
SHOTS = 30
ARGS =
RENDER_ARGS =
VENV = .venv
PYTHON = python3

quoted = '$(subst ','\'',$1)'
option = $(if $2,$1 $(call quoted,$2))
# Fails before the hour of rendering. Only `synth` expands a quoted ~.
require_path = $(if $(filter ~%,$1),true,ls -d -- $(call quoted,$1) > /dev/null)

NAME = $(shell basename $(call quoted,$(RECIPE)) | sed -E 's/\.ya?ml$$//')
DATASET = $(call quoted,$(or $(OUT),datasets/$(NAME)))
BIN = $(call quoted,$(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin))
SET_UP = $(PYTHON) scripts/set_up.py $(call quoted,$(VENV))
RENDER = $(BIN)/synth render $(call quoted,$(RECIPE)) --out $(DATASET) \
	$(call option,--frames,$(FRAMES)) $(call option,--seed,$(SEED))
ADAPTED_RUN = $(or $(RUN),runs/$(NAME)-adapted)
ADAPTED_MODEL = $(call quoted,$(ADAPTED_RUN)/exports/model.onnx)

.PHONY: help setup adapt render nightly train transfer test test-slow lint bench docs
.NOTPARALLEL:

help:
	@echo "make adapt RECIPE=name FOOTAGE=path [REAL=dir RUN=]  from video to an exported model and a report"
	@echo "make render RECIPE=name [FRAMES= SEED= OUT= ARGS=]   render a labelled dataset"
	@echo "make nightly RECIPE=name [FRAMES= DATE= OUT= ARGS=]  render and gate today's dataset"
	@echo "make train RECIPE=name [MODEL= REAL=dir RUN= ARGS=]  render it, then train a model"
	@echo "make transfer RECIPE=name REAL=dir [SHOTS= FRAMES=]  score renders and real images on the test split"
	@echo "make setup                                           install everything, torch too"
	@echo "make test, test-slow, lint, bench, docs              work on the project"

setup:
	@$(SET_UP) train export dev

# Each command resumes, or replaces its own earlier output.
adapt: FRAMES = 1000
adapt:
	$(if $(and $(FOOTAGE),$(filter-out file,$(origin RECIPE))),,\
		$(error Give a recipe and your video or images, as in: make adapt RECIPE=pig_pen FOOTAGE=pen.mp4))
	@$(call require_path,$(FOOTAGE))
	@$(call require_path,$(or $(REAL),.))
	@$(SET_UP) train export
	$(RENDER) $(RENDER_ARGS)
	$(BIN)/synth train detect --sim $(DATASET) --unlabelled $(call quoted,$(FOOTAGE)) \
		$(call option,--real,$(REAL)) --out $(call quoted,$(ADAPTED_RUN)) $(ARGS)
	$(BIN)/synth export $(call quoted,$(ADAPTED_RUN)) --out $(ADAPTED_MODEL)
ifneq ($(REAL),)
	$(BIN)/synth evaluate $(ADAPTED_MODEL) $(call quoted,$(REAL)) --split test \
		--out $(call quoted,$(ADAPTED_RUN)/evaluations/test)
else
	$(BIN)/synth select $(call quoted,$(FOOTAGE)) --model $(ADAPTED_MODEL) \
		--out $(call quoted,$(ADAPTED_RUN)/selection)
endif

render:
	@$(SET_UP)
	$(RENDER) $(ARGS)

nightly:
	@$(SET_UP)
	$(BIN)/synth nightly $(call quoted,$(RECIPE)) $(call option,--out,$(OUT)) \
		$(call option,--frames,$(FRAMES)) $(call option,--date,$(DATE)) $(ARGS)

train:
	@$(SET_UP) train export
	$(RENDER) $(RENDER_ARGS)
	$(BIN)/synth train $(call quoted,$(MODEL)) --sim $(DATASET) $(call option,--real,$(REAL)) \
		--out $(call quoted,$(or $(RUN),runs/$(NAME)$(addprefix -,$(filter-out goose,$(MODEL))))) $(ARGS)

transfer:
	$(if $(REAL),,$(error Give your labelled images, as in: make transfer RECIPE=geese_outdoors REAL=photos))
	@$(SET_UP) train
	$(BIN)/synth probe $(call quoted,$(RECIPE)) --real $(call quoted,$(REAL)) --split test \
		--shots $(call quoted,$(SHOTS)) --frames $(call quoted,$(or $(FRAMES),1000)) \
		$(call option,--seed,$(SEED)) $(call option,--out,$(OUT)) $(ARGS)

# One thread a process: torch's threads slow each other badly on busy cores.
# glibc retains freed blocks, since mapping large arrays anew costs a page fault for each page.
test: setup
	OMP_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=536870912 \
		$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(ARGS)

test-slow: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m slow -n auto --maxprocesses 2 --dist worksteal $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

docs:
	@$(SET_UP)
	$(BIN)/python scripts/write_reference.py
