# Each target sets up what it needs in .venv. To choose the interpreter: make test PYTHON=python3.12
PYTHON ?= python3
WORKERS ?= 2
STEPS ?= 100000
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n $(WORKERS)
GPU_TESTS := tests/kernels/cuda tests/gpu docs/gpu.md
NEWEST_TESTS := tests/acceleration tests/interop/test_solvers.py tests/io tests/linalg tests/numpy_api
# Another library's installed tests, under its own settings.
FOREIGN_TESTS := PYTHONPATH="$(CURDIR)" $(PYTEST) -q -c /dev/null -p no:cacheprovider \
	--rootdir $(VENV) -m "not slow and not xslow"
ACCELERATED := $(FOREIGN_TESTS) -p tests.acceleration.foreign_suite
SOLVER_TESTS := _isolve.tests.test_iterative _isolve.tests.test_minres _isolve.tests.test_lsmr \
	_eigen.arpack.tests.test_arpack _eigen.tests.test_svds tests.test_expm_multiply \
	_dsolve.tests.test_linsolve _isolve.tests.test_lsqr _eigen.lobpcg.tests.test_lobpcg tests.test_norm

# The emulated platforms: conda-forge's name for each, and the tags of its wheels.
EMULATED_PYTHON := 3.12
ARM := $(VENV)/linux-aarch64
WINDOWS := $(VENV)/win-64
WHEELS_linux-aarch64 := manylinux_2_28_aarch64 manylinux_2_27_aarch64 manylinux2014_aarch64
WHEELS_win-64 := win_amd64

.PHONY: demo test lint docs bench bench-gpu test-asv test-cuda-compile test-cuda-simulator test-gpu \
	test-torch test-wheel clean check-bounds check-bounds-quick test-generic test-lowest extras soak \
	test-scipy test-scipy-quick test-scipy-releases test-sklearn test-newest test-arm test-wine generate \
	test-many-threads test-scipy-solvers test-scanpy
.NOTPARALLEL:
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-package
	$(BIN)/python examples/pagerank.py $(FILE)

test: $(VENV)/has-test
	$(PYTEST) $(ARGS)

# Chains of random ops against NumPy. To repeat a run: make soak STEPS=... SEED=...
soak: $(VENV)/has-test
	SOAK_STEPS=$(STEPS) SOAK_SEED=$(SEED) $(BIN)/python -m pytest -q -s tests/trust/test_model.py

# Kernels check every access, and the tests lower every size threshold.
check-bounds: $(VENV)/has-test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(ARGS)

check-bounds-quick: $(VENV)/has-test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/trust/test_same_bits.py

# Kernels are compiled for the oldest CPU of this architecture: on x86, without AVX2 or FMA.
test-generic: $(VENV)/has-test
	NUMBA_CPU_NAME=generic $(PYTEST) $(ARGS)

# The oldest releases that pyproject.toml admits. h5py goes in last, since binsparse, which only
# the tests use, asks for a later one.
test-lowest:
	$(MAKE) $(VENV)/lowest/has-test VENV=$(VENV)/lowest PIP_ARGS="--constraint .ci/lowest.txt"
	$(VENV)/lowest/bin/python -m pip install --quiet --no-warn-conflicts h5py==3.11.0
	$(MAKE) test VENV=$(VENV)/lowest

# The newest Python that every dependency has a wheel for, and the newest releases for it.
test-newest: | $(BIN)/pip
	python=$$(.ci/newest-python $(BIN)/python $(VENV)/pythons) && \
		$$python -m venv --clear $(VENV)/newest
	$(MAKE) test VENV=$(VENV)/newest ARGS="$(NEWEST_TESTS) $(ARGS)"

test-scipy: $(VENV)/has-test
	$(ACCELERATED) --pyargs scipy.sparse $(ARGS)

test-scipy-quick: $(VENV)/has-test
	$(ACCELERATED) --pyargs scipy.sparse.tests.test_base -k "TestCSR and not Matrix and not Non"

test-scipy-solvers: $(VENV)/has-test
	$(FOREIGN_TESTS) -p tests.linalg.scipy_suite --pyargs $(SOLVER_TESTS:%=scipy.sparse.linalg.%) \
		-k "not (cgs or qmr or lgmres or gcrotmk)" $(ARGS)

test-sklearn: $(VENV)/has-test
	$(ACCELERATED) --pyargs sklearn.linear_model sklearn.decomposition \
		-k "sparse or csr or csc or coo" $(ARGS)

# Our own tests of the hooks on older releases of SciPy. test-newest has the newest.
test-scipy-releases: $(VENV)/has-test
	set -e; for release in 1.15 1.16; do \
		$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(VENV)/scipy-$$release \
			"scipy==$$release.*"; \
		PYTHONPATH=$(VENV)/scipy-$$release $(PYTEST) -q tests/acceleration; \
	done

# One op from every file of CPU kernels, on aarch64.
# Needs micromamba, and Debian's qemu-user-static and libc6-arm64-cross.
test-arm: $(ARM)/emulated
	PYTHONPATH=.:kernels:$(ARM)/wheels qemu-aarch64-static -cpu neoverse-n1 \
		-L /usr/aarch64-linux-gnu $(ARM)/bin/python -m tests.platforms.every_kernel $(ARGS)

# The same on Windows. Needs micromamba, and Debian's wine and wine64.
# Wine's own C library lacks functions, its WMI hangs, and Python needs pipes for its streams.
test-wine: SHELL := bash
test-wine: $(WINDOWS)/emulated
	set -o pipefail; true | WINEPREFIX="$(abspath $(WINDOWS))/prefix" WINEDEBUG=-all \
		WINEDLLOVERRIDES=ucrtbase=n,b PYTHONPATH=".;kernels;$(WINDOWS)/wheels" \
		wine $(WINDOWS)/python.exe -c "import runpy, sys; sys.modules['_wmi'] = None; \
		runpy.run_module('tests.platforms.every_kernel', run_name='__main__')" $(ARGS) 2>&1 | cat

generate: $(VENV)/has-lint
	$(BIN)/python -m tools.generate
	$(BIN)/python -m tests.public_names

lint: $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

bench: $(VENV)/has-bench
	$(BIN)/python -m comparisons $(FILES) $(ARGS)

bench-gpu: $(VENV)/has-bench $(VENV)/has-cuda
	$(BIN)/python -m comparisons.gpu $(ARGS)

# Runs asv's quick profile, to show that the benchmarks work. Nothing is recorded.
# asv keeps its description of the machine in HOME, where the user's own must not be replaced.
test-asv: $(VENV)/has-bench
	mkdir -p .asv
	HOME="$(CURDIR)/.asv" $(BIN)/asv machine --yes > /dev/null
	HOME="$(CURDIR)/.asv" SPARSEKIT_BENCH_QUICK=1 \
		$(BIN)/asv run --python=same --launch-method=forkserver --quick --dry-run --show-stderr

# Without a device, this compiles the CUDA kernels to PTX and skips the rest.
test-cuda-compile: $(VENV)/has-test $(VENV)/has-cuda
	$(PYTEST) tests/kernels/cuda

test-cuda-simulator: $(VENV)/has-test $(VENV)/has-cuda
	NUMBA_ENABLE_CUDASIM=1 $(PYTEST) $(GPU_TESTS) $(ARGS)

# The first line fails without a device, where the tests would only be skipped.
test-gpu: $(VENV)/has-test $(VENV)/has-cuda
	$(BIN)/python -c "import sparsekit as sk; sk.to_tensor([1.0]).cuda()"
	$(PYTEST) $(GPU_TESTS) $(ARGS)

test-torch: $(VENV)/has-test
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(PYTEST) -k torch tests/examples tests/nn tests/ops/neural tests/interop tests/released tests/trust/test_bad_arguments.py sparsekit/interop docs

test-scanpy: $(VENV)/has-test
	$(BIN)/python -m pip install --quiet scanpy
	$(PYTEST) tests/examples/test_single_cell.py tests/examples/test_scanpy_neighbours.py

# Eight threads of ours and of BLAS, however few the cores. It includes PyTorch if that is installed.
test-many-threads: $(VENV)/has-test
	$(BIN)/python -m tests.trust.many_threads

# Builds the wheel from the source archive, and uses it with nothing but its own dependencies.
test-wheel: $(VENV)/has-test
	rm -rf dist build
	$(BIN)/python -m build
	$(BIN)/python -m venv build/venv
	build/venv/bin/python -m pip install --quiet dist/*.whl
	build/venv/bin/python -I -c "import sparsekit as sk; \
		assert (sk.from_dense([[0.0, 2.0]]) @ [1.0, 3.0]).tolist() == [6.0]"
	rm -rf build

clean:
	rm -rf $(VENV) .asv build dist site

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 11) or \
		sys.exit('Python 3.11 or later is needed; name one with PYTHON=...')"
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-package: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet $(PIP_ARGS) --editable ".[$*]"
	@touch $@

$(VENV)/%/emulated: pyproject.toml | $(BIN)/pip
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(abspath $(@D)) --platform $* \
		--override-channels --channel conda-forge python=$(EMULATED_PYTHON)
	$(BIN)/python -m pip install --quiet --no-compile --target $(@D)/wheels --only-binary=:all: \
		--python-version $(EMULATED_PYTHON) $(WHEELS_$*:%=--platform %) .
	@touch $@

# Installs several extras in one go: make extras EXTRAS="lint test"
extras: | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[$$(echo $(EXTRAS) | tr ' ' ,)]"
	@touch $(EXTRAS:%=$(VENV)/has-%)
