# A front for CMake. Each kind of build has its own folder under build/, and each target first has
# scripts/setup.sh install what it lacks. `make help` lists the targets.

PREFIX ?= /usr/local
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
WERROR ?=
SECONDS ?= 30
TARGETS ?=
BENCH ?=
CRASHES ?= 100000
KILLS ?= 1000

export PATH := $(CURDIR)/build/node/bin:$(PATH)

# No test, benchmark or script may ask a cloud for credentials.
export AWS_EC2_METADATA_DISABLED := true
unexport AWS_CONTAINER_CREDENTIALS_RELATIVE_URI AWS_CONTAINER_CREDENTIALS_FULL_URI
unexport AWS_WEB_IDENTITY_TOKEN_FILE

PYTHON := build/venv/bin/python
PYTEST := $(PYTHON) -m pytest -q
CTEST := ctest -j $(JOBS) --output-on-failure --no-tests=error

OPTIONS_release := -DUPWELL_BENCH=ON
WITH_PYTHON := -DUPWELL_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(PYTHON)
OPTIONS_checked := -DCMAKE_BUILD_TYPE=Debug -DUPWELL_TESTS=ON
OPTIONS_asan := $(OPTIONS_checked) -DUPWELL_SANITIZE=address,undefined -DUPWELL_BENCH=ON
OPTIONS_tsan := $(OPTIONS_checked) -DUPWELL_SANITIZE=thread
OPTIONS_soak := -DUPWELL_TESTS=ON
OPTIONS_coverage := $(OPTIONS_checked) $(WITH_PYTHON) -DUPWELL_BENCH=ON -DCMAKE_C_FLAGS=--coverage
OPTIONS_lint := $(OPTIONS_asan) $(WITH_PYTHON)
OPTIONS_fuzz := $(OPTIONS_asan) -DUPWELL_FUZZ=ON -DCMAKE_C_COMPILER=clang

# $(call configure,KIND) and $(call build,KIND,TARGETS)
configure = cmake -S . -B build/$1 -G Ninja $(OPTIONS_$1) \
	$(if $(WERROR),-DUPWELL_WERROR=$(WERROR)) >/dev/null
build = $(call configure,$1) && cmake --build build/$1 -j $(JOBS) --target $2

.PHONY: all python node-package demo bench bench-ten-million lint format install clean help record-api record-tables
.PHONY: test test-c test-threads test-kernels test-python test-node test-integration test-full
.PHONY: test-oldest-libcurl test-oldest-lancedb test-latest-lancedb test-first-release
.PHONY: test-packages test-npm-package test-wheel fuzz coverage mutants
.PHONY: soak soak-crashes soak-kills soak-sweeps soak-overwrites soak-large-table soak-server
.NOTPARALLEL:

all: setup-build ## Build the libraries, and the command at build/upwell.
	@$(call build,release,all)
	@ln -sf release/upwell build/upwell

python: setup-demo all ## Build the Python package into build/release/python, for PYTHONPATH.
	@$(call configure,release) $(WITH_PYTHON) && $(call build,release,python_package)

demo: setup-demo all ## Stream real data into a table, and search it as it changes.
	@$(PYTHON) -m demo

test: setup-test test-c test-threads test-kernels test-python test-node ## Run the five test-* below.

test-c: setup-test ## The C tests, under AddressSanitizer and UBSan.
	@$(call build,asan,all)
	cd build/asan && $(CTEST)

test-threads: setup-test ## The C tests of concurrency, under ThreadSanitizer.
	@$(call build,tsan,thread_tests)
	cd build/tsan && $(CTEST) -R '_threads$$'

test-kernels: setup-test ## The vector kernels of other processors, emulated.
ifeq ($(shell uname -m),x86_64)
	sh scripts/test-neon.sh
	sh scripts/test-avx512.sh
endif

test-python: setup-test python ## The command, the package, and agreement with Lance.
	@$(call build,asan,all)
	$(PYTEST) -n $(JOBS) --dist worksteal

# The Python tests that hold Upwell against LanceDB or pylance.
PEER_TESTS = $(shell grep -lE '^(import|from) (lance|lancedb|peer|side_by_side)\b' tests/python/test_*.py)
test-against = sh scripts/setup-peer.sh $1 && $(call build,asan,all) && \
	PYTHONPATH=$(CURDIR)/build/peer-$1 $(PYTEST) -n $(JOBS) --dist worksteal $(PEER_TESTS)

test-oldest-lancedb: setup-test python ## The tests beside LanceDB, on the oldest release supported.
	$(call test-against,oldest)

test-latest-lancedb: setup-test python ## The same, on whatever release pip now installs.
	$(call test-against,latest)

FIRST_RELEASE := ca20a12
test-first-release: setup-test all ## Write beside release 0.1.0, which is built from the history.
	mkdir -p build/first-release && git archive $(FIRST_RELEASE) | tar -x -C build/first-release
	cd build/first-release && $(call build,release,all)
	UPWELL_BUILD=build/release UPWELL_FIRST_RELEASE=build/first-release/build/release/upwell \
		$(PYTEST) tests/python/test_beside_first_release.py

node-package: setup-node
	@$(call configure,release) -DUPWELL_NODE=ON
	@cmake --build build/release -j $(JOBS) --target upwell_node upwell_cli
	node node/compile.cjs

test-node: node-package ## The TypeScript package, and its agreement with LanceDB's.
	UPWELL_ADDON=$(CURDIR)/build/release/node/upwell.node \
		UPWELL_COMMAND=$(CURDIR)/build/release/upwell npm test

test-integration: setup-integration python node-package ## The tests that need MinIO or Ray.
	@$(call build,asan,all)
	$(PYTEST) tests/integration

OLD_CURL := $(CURDIR)/build/oldest-libcurl
test-oldest-libcurl: setup-integration python node-package ## S3 on a libcurl of 2019.
	@$(call build,asan,all)
	test -d $(OLD_CURL) || micromamba create -q -y -p $(OLD_CURL) -c conda-forge libcurl=7.64.1 'openssl>=1.1'
	LD_LIBRARY_PATH=$(OLD_CURL)/lib $(PYTEST) \
		$(patsubst %,tests/integration/test_s3_%.py,credentials faults transport typescript)

test-packages: test-npm-package test-wheel ## Install each package in a clean environment, and run it.

test-npm-package: setup-node
	sh scripts/test-npm-package.sh

test-wheel: setup-test
	sh scripts/test-wheel.sh

test-full: setup-test all ## The test on real data, with all 60,000 rows.
	UPWELL_BUILD=build/release UPWELL_REAL_ROWS=60000 $(PYTEST) tests/python/test_real_data.py

soak: soak-sweeps soak-crashes soak-kills soak-overwrites soak-large-table soak-server ## All the soak-* below.

soak-crashes: setup-test ## Survive CRASHES simulated crashes, from the seed UPWELL_SEED on.
	@$(call build,soak,test_model)
	UPWELL_CRASHES=$(CRASHES) UPWELL_ROUNDS=200 build/soak/tests/test_model

soak-kills: setup-test ## Kill KILLS real writers.
	@$(call build,soak,test_kill)
	UPWELL_KILLS=$(KILLS) build/soak/tests/test_kill

soak-sweeps: setup-test ## Fail every allocation and every store call of a table's life in turn.
	@$(call build,soak,test_sweeps)
	UPWELL_STRIDE=1 build/soak/tests/test_sweeps
	UPWELL_STRIDE=1 UPWELL_SHARDED=1 build/soak/tests/test_sweeps

soak-overwrites: setup-test ## Overwrite beside searches for 20 minutes; nothing may grow.
	@$(call build,soak,soak_overwrites)
	cd build/soak && tests/soak_overwrites

soak-large-table: setup-test ## Load, index, compact and search 4 GiB with a budget of 512 MiB.
	@$(call build,soak,soak_large_table)
	cd build/soak && tests/soak_large_table

soak-server: setup-test all ## 64 clients for five minutes, on a server that is killed midway.
	UPWELL_BUILD=build/release UPWELL_SOAK_SECONDS=300 $(PYTEST) -s tests/python/test_server_soak.py

coverage: setup-test python ## The lines of src/ that the C and Python tests run: 90% or more.
	@$(call build,coverage,all python_package)
	find build/coverage -name '*.gcda' -delete
	cd build/coverage && $(CTEST)
	UPWELL_BUILD=build/coverage $(PYTEST) -n $(JOBS) --dist worksteal \
		-o pythonpath='. tests/python build/coverage/python'
	$(PYTHON) scripts/coverage.py build/coverage 90

mutants: setup-test ## Break the engine in each way in tests/mutants; the simulator must notice.
	@$(call build,soak,test_model mutants)
	sh scripts/mutants.sh build/soak/tests

bench: setup-bench python ## Measure against the peers. BENCH='--quick commit scan' narrows it.
	@PYTHONPATH=build/release/python $(PYTHON) -m bench $(BENCH)

bench-ten-million: setup-bench python ## Load and search ten million vectors. It takes BENCH too.
	@PYTHONPATH=build/release/python $(PYTHON) -m bench ten-million cold-ten-million $(BENCH)

fuzz: setup-fuzz setup-test ## Give each fuzz target, or those in TARGETS, SECONDS of processor time.
	@$(call build,fuzz,fuzzers)
	sh scripts/fuzz.sh $(SECONDS) build/fuzz/tests build/fuzz $(TARGETS)

lint: setup-lint setup-node ## Check the format, and run clang-tidy, ruff, mypy, tsc and ESLint.
	@$(call build,lint,generated_sources)
	sh scripts/lint.sh check $(JOBS)

format: setup-lint ## Format the C and the Python.
	sh scripts/lint.sh format

record-api: ## Record additions to upwell.h in tests/stored/api.txt.
	python3 tests/python/api_baseline.py

record-tables: setup-test all ## Write this release's tables into tests/stored.
	UPWELL_BUILD=build/release $(PYTHON) tests/python/stored_tables.py

install: all ## Install under PREFIX (/usr/local), staged in DESTDIR if that is set.
	DESTDIR='$(DESTDIR)' cmake --install build/release --prefix '$(abspath $(PREFIX))'

clean: ## Remove build/, with its Python environment and cached data.
	rm -rf build

help: ## List the targets.
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-21s%s\n", $$1, $$2 }' Makefile

setup-%:
	@sh scripts/setup.sh $*
