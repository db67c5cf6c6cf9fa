# A target that needs .venv creates it first, and updates it when the dependencies change.
# uv does the installing: it finds the Python that .python-version names, or downloads it.

ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
EXE := .exe
else
PYTHON ?= python3
SCRIPTS := bin
endif
BIN := .venv/$(SCRIPTS)
UV := .uv/$(SCRIPTS)/uv$(EXE)
EXTENSION ?= dist/mfn3d-blender.zip

# The oldest supported Blender and the newest, and the Python version that each embeds.
BLENDER_VERSIONS := 4.2 5.3
BLENDER_PYTHON_4.2 := 3.11
BLENDER_PYTHON_5.3 := 3.13
# Blender 4.2 is built against NumPy 1, but its wheel does not say so.
BLENDER_REQUIREMENTS_4.2 := "numpy<2"

# Trust the system's certificates, as pip does, so that installs work behind a proxy.
export UV_SYSTEM_CERTS ?= true

.PHONY: demo test lint install extension blender

demo: .venv/installed-core
	mkdir -p demo
	$(BIN)/mfn3d fit-sdf scenes/room.ply -o demo/room.glb --overwrite
	$(BIN)/mfn3d render demo/room.mfn3d -o demo/room.png --overwrite

# Each worker gets whole files, since their fixtures are expensive, and one thread.
# Files start in order, so that the slow Blender tests do not run alone at the end.
# Each also holds its own PyTorch, so their number is limited.
test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -rfEs --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

install: .venv/installed-dev

extension:
	mkdir -p "$(dir $(EXTENSION))"
	$(PYTHON) -m zipfile --create "$(EXTENSION)" plugins/blender/*.py plugins/blender/*.toml LICENSE

blender: $(BLENDER_VERSIONS:%=.blender/%/installed)

# It runs outside the clone, where pyenv would refuse to start any Python if it lacks .python-version's.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/$(SCRIPTS)/python -m pip install --quiet --constraint constraints.txt uv

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --seed .venv

# The core needs no compiler. The dev extra builds xatlas and PyMCubes from source.
.venv/installed-core: pyproject.toml | .venv/pyvenv.cfg $(UV)
	$(UV) pip install --quiet --python .venv --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg $(UV)
	$(UV) pip install --quiet --python .venv --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed-core

# Blender as a Python module, in an environment of its own. PYENV_VERSION overrides .python-version.
.blender/%/installed: | $(UV)
	PYENV_VERSION=$(BLENDER_PYTHON_$*) $(UV) venv --quiet --no-project --allow-existing --python $(BLENDER_PYTHON_$*) $(@D)
	$(UV) pip install --quiet --python $(@D) "bpy==$*.*" $(BLENDER_REQUIREMENTS_$*) pytest
	touch $@
