# Benchmarks. They need Linux and an otherwise idle machine, so `make test` does not run them.

# BENCH_AGENT may be any binary with a `controller` command; pass its CRDs as BENCHFLAGS=-crds=DIR.
BENCH_AGENT ?= $(AGENT)
BENCHFLAGS  ?=

run-benchmark = servers="$$(build/servers.sh)" && KUBEBUILDER_ASSETS="$$servers" POLICY_AGENT_BIN="$(abspath $(BENCH_AGENT))" bin/benchmark

.PHONY: bench soak

bin/benchmark: always
	go build -o $@ ./test/benchmark

bench: $(BENCH_AGENT) bin/benchmark ## Measure time, CPU, memory and requests against their goals (BENCH_AGENT=, BENCHFLAGS=)
	@$(run-benchmark) $(BENCHFLAGS)

soak: $(BENCH_AGENT) bin/benchmark ## Create and delete policies for 5 minutes, and check for leaks
	@$(run-benchmark) -only soak
