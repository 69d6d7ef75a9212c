.PHONY: build test check e2e demo

build:
	cargo build --release --locked

# Needs no root and no cluster.
test:
	cargo test --locked

check:
	cargo fmt --check
	cargo clippy --locked --all-targets --test e2e -- --deny warnings
	git grep -lIE '^(#!.*\b(ba)?sh|# shellcheck shell=)' -- ':!*.md' ':!*.rs' | xargs shellcheck --external-sources

e2e:
	cargo test --locked --test e2e

demo:
	cargo build --locked
	tests/cluster/demo "$${CARGO_TARGET_DIR:-target}/debug/pullproof"
