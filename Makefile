# `make help` lists the targets. Additional targets are defined in build/*.mk.

.DEFAULT_GOAL := build

MODULE  := github.com/policyagent/policy-agent
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X $(MODULE)/pkg/process/version.Version=$(VERSION)
override AGENT := bin/policy-agent

# All targets use the same value, so that they share Go's build cache.
export CGO_ENABLED := 0

# The directory for downloaded tools and server binaries.
export TOOLS ?= $(CURDIR)/bin/tools

PACKAGES  ?= ./...
TESTFLAGS ?=

ifeq ($(RACE),1)
TEST_AGENT := bin/race/policy-agent
GO_TEST    := CGO_ENABLED=1 go test -race
else
TEST_AGENT := $(AGENT)
GO_TEST    := go test
endif

# $(call with-testenv,BINARY) COMMAND runs COMMAND with the environment that test/testenv needs to start clusters and BINARY.
with-testenv = servers="$$(build/servers.sh)" && KUBEBUILDER_ASSETS="$$servers" POLICY_AGENT_BIN="$(CURDIR)/$(1)"

.PHONY: build test demo run generate verify lint vet clean help always

build: $(AGENT) ## Write bin/policy-agent

$(AGENT): always
	go build -ldflags '$(LDFLAGS)' -o $@ .

bin/race/policy-agent: always
	CGO_ENABLED=1 go build -race -ldflags '$(LDFLAGS)' -o $@ .

bin/demo: always
	go build -o $@ ./test/demo

# Go's test cache does not detect changes to the agent's binary, so -count=1 disables it.
# The image has no C library, so the tests that build its file tree use the static binary even with RACE=1.
test: export POLICY_AGENT_STATIC_BIN := $(CURDIR)/$(AGENT)
test: $(TEST_AGENT) $(AGENT) ## Run the unit tests and the suites on a real API server (RACE=1, PACKAGES=, TESTFLAGS=)
	$(call with-testenv,$(TEST_AGENT)) $(GO_TEST) -count=1 -vet=off -timeout=30m $(PACKAGES) $(TESTFLAGS)

demo: $(AGENT) bin/demo ## Enforce examples/ on a temporary cluster, change an object and see it repaired
	@$(call with-testenv,$(AGENT)) bin/demo

run: $(AGENT) bin/demo ## Start the same cluster and agent, and keep them running until Ctrl-C
	@$(call with-testenv,$(AGENT)) bin/demo -keep

generate: ## Regenerate the deep copies, deploy/crds and deploy/fleet/crds from api/
	build/tool.sh controller-gen object crd $(addprefix paths=./,$(wildcard api/v*)) output:crd:dir=deploy/crds
	build/tool.sh controller-gen crd paths=./api/fleet/... output:crd:dir=deploy/fleet/crds

verify: ## Fail if `make generate` changes anything
	@MAKE='$(MAKE)' build/verify.sh

lint: ## Run golangci-lint, which also checks formatting
	build/tool.sh golangci-lint run $(PACKAGES)

vet: ## Run go vet
	go vet $(PACKAGES)

clean: ## Remove bin/, including the downloaded tools and servers
	rm -rf bin

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include $(wildcard build/*.mk)
