# A short front for Meson. `make help` lists the targets.

# Debian keeps bpftool in /usr/sbin, which an ordinary user's PATH lacks.
export PATH := $(PATH):/usr/sbin
MAKEFLAGS += --no-print-directory
PREFIX ?= /usr/local
CROSS = $(if $(filter arm64,$(ARCH)),-arm64)
quoted = '$(subst ','\'',$1)'
PLACE = $(call quoted,$(PREFIX)) $(call quoted,$(DESTDIR))

.PHONY: install uninstall static deb test-packages
.PHONY: all setup demo test fuzz bench lint format clean help

all: ## Build build/unspool
	@scripts/build build

setup: ## Install the Debian packages that building needs
	@scripts/setup build

demo: ## Set up, build, and draw a flame graph of sqlite3
	@scripts/setup build demo
	@scripts/build build
	@scripts/demo

install: ## Build, and install under PREFIX (/usr/local), staged in DESTDIR if that is set
	@scripts/install $(PLACE)

uninstall: ## Remove what `make install` put there; takes the same PREFIX and DESTDIR
	@scripts/install --undo $(PLACE)

deb: ## Set up, and build Debian packages in build-deb/
	@scripts/setup build deb
	@scripts/deb build-deb

static: ## Set up, and build one file to copy: build/unspool-static; also with ARCH=arm64
	@scripts/setup build static $(if $(CROSS),arm64)
	@scripts/build build$(CROSS) unspool-static

test: ## Set up and run the tests; a subset with T='unit', T='e2e' or T='NAME...'
	@scripts/setup build test static deb guest arm64
	@tests/run $(T)

fuzz: ## Set up, and run each fuzzer for ten minutes; a subset with T='NAME...'
	@scripts/setup build test
	@tests/fuzz/run --seconds 600 $(T)

test-packages: ## As root, try each way of installing in a fresh Debian root
	@scripts/setup packages guest
	@tests/packages/run

bench: ## Set up and measure against perf and readelf; B='...' goes to bench/run
	@scripts/setup build bench
	@scripts/build build
	@bench/run $(B)

lint: ## Set up and check format, C and scripts; a subset with F='FILE...'
	@scripts/setup build test lint
	@scripts/lint $(F)

format: ## Format the C sources in place
	@scripts/setup lint
	@scripts/lint --format $(F)

clean: ## Remove what was built
	rm -rf build build-sanitize build-arm64 build-deb build-packages

help: ## Show this list
	@awk -F ':.*## ' 'NF > 1 && /^[a-z]/ { printf "%-14s %s\n", $$1, $$2 }' Makefile
