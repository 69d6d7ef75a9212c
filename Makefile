.PHONY: build test check e2e demo dist check-deploy test-chart test-install matrix soak mutants fuzz bench

BUILD := $(or $(CARGO_TARGET_DIR),target)

build:
	cargo build --release --locked

# Needs no root and no cluster.
test:
	cargo test --locked

check:
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	cargo clippy --locked --test '*' -- --deny warnings
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	fuzz/run --lint
	git grep -lIE '^(#!.*\b(ba)?sh|# shellcheck shell=)' -- ':!*.md' ':!*.mime' ':!*.rs' | xargs shellcheck --external-sources

# TESTS picks some by name.
e2e:
	cargo test --locked --test e2e -- $(TESTS)

demo:
	cargo build --locked
	tests/cluster/demo $(BUILD)/debug/pullproof

dist:
	packaging/dist $(BUILD)/dist

check-deploy:
	deploy/helm/check
	deploy/monitoring/check
	PATH="$$PATH:$$(packaging/tools cargo-deny)" cargo deny --locked check licenses bans sources

test-chart:
	mkdir -p $(BUILD)
	packaging/binary $(BUILD)/pullproof-static
	STATIC_BINARY=$(BUILD)/pullproof-static cargo test --locked --test one_node -- --nocapture \
		--exact chart::an_install_protects_the_node_and_an_uninstall_puts_it_back

# On the very files that a release ships.
test-install: dist
	STATIC_BINARY=$(BUILD)/dist/pullproof PLUGIN=$(BUILD)/dist/kubectl-pullproof PACKAGE=$$(ls $(BUILD)/dist/*.deb) \
		cargo test --locked --test package_scripts --test turns --test one_node --test three_nodes \
		-- --nocapture --test-threads 1

matrix:
	tests/matrix/run $(TESTS)

soak:
	PULLPROOF_MODEL_SECONDS=$(or $(SECONDS),600) cargo test --locked --lib model_test -- --nocapture

mutants:
	tests/mutants/run

fuzz:
	fuzz/run $(SECONDS)

bench:
	benches/run
