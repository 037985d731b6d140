PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# What needs torch, NVIDIA's libraries or other programs is left to .ci/run.
QUICK := not (torch or packaging or slow or tools or cuda or gpu or real_packages or platforms)
# Which of the real packages: all of them, or with ci_sample those that .ci/run takes.
PACKAGES ?= real_packages
# Where `make wheel` puts it.
DIST ?= dist
# The machine that the GPU kit is for.
KIT_PYTHON ?= 3.12
KIT_ARCH ?= x86_64

.PHONY: demo test test-oldest test-packages test-platforms lint soak bench wheel gpu-kit clean

demo: $(VENV)/.installed
	$(BIN)/extdeps install mkl
	$(BIN)/python examples/matmul_and_conv.py

test: $(VENV)/.installed-test
	$(BIN)/python -m compileall -q extdeps tests/support
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m "$(QUICK)"

# The quick tests, with the oldest version of each dependency that pyproject.toml admits.
test-oldest:
	$(PYTHON) -m venv $(VENV)-oldest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml >$(VENV)-oldest/pins.txt
	$(VENV)-oldest/bin/python -m pip --quiet install -r $(VENV)-oldest/pins.txt --editable ".[test]"
	$(VENV)-oldest/bin/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m "$(QUICK)" $(TESTS)

# The packages take many gigabytes, so they are removed at once unless TEST_PACKAGES_DIR keeps them.
test-packages: $(VENV)/.installed-test
	scratch=$$(mktemp -d) && trap 'chmod -R u+w "$$scratch"; rm -rf "$$scratch"' EXIT && \
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadgroup --basetemp "$$scratch/tests" \
		-m "$(PACKAGES)" tests/real_packages $(TESTS)

# The platforms take gigabytes, so they are removed at once unless TEST_PLATFORMS_DIR keeps them.
test-platforms: $(VENV)/.installed-test
	scratch=$$(mktemp -d) && trap 'chmod -R u+w "$$scratch"; rm -rf "$$scratch"' EXIT && \
	$(BIN)/python -m pytest -rP --durations 0 --basetemp "$$scratch/tests" \
		-m platforms tests/platforms $(TESTS)

lint: $(VENV)/.installed-test $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy gpu_kit wheel_build/prebuild.py
	git ls-files -z '*.h' '*.c' '*.cc' '*.cu' '*.cuh' | xargs -0 $(BIN)/clang-format --dry-run --Werror

soak: $(VENV)/.installed-test
	$(BIN)/python tests/soak.py $(SOAK)

bench: $(VENV)/.installed-bench
	$(BIN)/python benchmarks/run.py $(GROUPS)

wheel: $(VENV)/.installed-test
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(BIN)/python wheel_build/prebuild.py "$$scratch/prebuilt" && \
	PREBUILT="$$scratch/prebuilt" HATCH_BUILD_HOOK_ENABLE_CUSTOM=1 \
		$(BIN)/python -m build --wheel --outdir "$(DIST)"

gpu-kit: $(VENV)/.installed-test
	$(BIN)/python gpu_kit/build.py --python $(KIT_PYTHON) --arch $(KIT_ARCH) --dest dist/gpu-kit

clean:
	rm -rf $(VENV) $(VENV)-oldest build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --editable .
	touch $@

# One stamp for each extra of pyproject.toml.
$(VENV)/.installed-%: $(VENV)/.installed
	$(PIP) install --editable ".[$*]"
	touch $@
