PYTHON ?= python3
PROFILE = local
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Only what is given on the command line counts: a MODEL in the environment must not start a paid run.
given = $(if $(filter command line,$(origin $(1))),$(if $($(1)),$(2)))
switch = $(call given,$(1),$(if $(filter-out 0 n N no No NO false False FALSE,$($(1))),$(2)))
FLAGS = $(call given,MODEL,--model "$(MODEL)") $(call given,PROPOSER,--proposer "$(PROPOSER)") \
	$(call given,SEEDS,--seeds "$(SEEDS)") $(call given,OUT,--out "$(OUT)") \
	$(call switch,YES,--yes) $(call switch,DRY_RUN,--dry-run)
# Ablations need a proposer that reads, and there is none without a key.
PUBLISHED = $(if $(strip $(FLAGS)),echo "error: a new ablation needs PROPOSER=" >&2; exit 1, \
	echo "No PROPOSER is named, so nothing is searched: the published ablation's harnesses are tested again." >&2 && \
	cat results/agent-study/tables/ablation.md && $(BIN)/repro verify results/agent-study \
	--optimizer meta-harness --optimizer meta-harness-scores --optimizer meta-harness-summaries \
	--model local/HuggingFaceTB/SmolLM2-135M-Instruct --task symptom2disease --task banking77)
STUDIES := $(addprefix reproduce-,classification math terminal ablations transfer)

.PHONY: install test lint bench $(STUDIES)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.11")'
	@echo "Installing into .venv (a minute or two the first time)" >&2
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@$(PIP) --editable . >&2
	@touch $@

.venv/installed-dev: .venv/installed
	@$(PIP) --editable '.[dev,gepa,ray]' >&2
	@touch $@

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/python -m tests.speed $(PARTS)

$(STUDIES): reproduce-%: .venv/installed
	@$(if $(filter ablations-local,$*-$(PROFILE)$(call given,PROPOSER,-named)),$(PUBLISHED),$(BIN)/repro run $*-$(PROFILE) $(FLAGS))
