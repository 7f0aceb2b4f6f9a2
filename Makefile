# A short front for Meson. `make help` lists the targets.

# Debian keeps bpftool in /usr/sbin, which an ordinary user's PATH lacks.
export PATH := $(PATH):/usr/sbin
MAKEFLAGS += --no-print-directory

.PHONY: all setup demo test bench lint format clean help

all: ## Build build/unspool
	@scripts/build build

setup: ## Install the Debian packages that building needs
	@scripts/setup build

demo: ## Set up, build, and draw a flame graph of sqlite3
	@scripts/setup build demo
	@scripts/build build
	@scripts/demo

test: ## Set up and run the tests; a subset with T='unit', T='e2e' or T='NAME...'
	@scripts/setup build test guest arm64
	@tests/run $(T)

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
	rm -rf build build-sanitize

help: ## Show this list
	@awk -F ':.*## ' 'NF > 1 && /^[a-z]/ { printf "%-8s %s\n", $$1, $$2 }' Makefile
