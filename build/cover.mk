# Statement coverage of the unit tests and of the agent processes that the suites start, merged into one profile.
# A process that a spec ends with SIGKILL writes no counters. The Pods of test/install have a read-only
# file system, so they run the uninstrumented binary.

COVER_DIR      := bin/cover
COVER_AGENT    := $(COVER_DIR)/policy-agent
COVER_DATA     := $(CURDIR)/$(COVER_DIR)/data
COVER_PROFILE  := $(COVER_DIR)/profile.out
# The binary writes counters only if its main package is instrumented.
COVER_FLAGS    := -cover -coverpkg=$(MODULE),$(MODULE)/api/...,$(MODULE)/controllers/...,$(MODULE)/pkg/...

.PHONY: cover

$(COVER_AGENT): always
	go build $(COVER_FLAGS) -ldflags '$(LDFLAGS)' -o $@ .

# `go test -cover` overrides GOCOVERDIR with a temporary directory, so testenv reads POLICY_AGENT_COVER_DIR instead.
cover: export POLICY_AGENT_COVER_DIR := $(COVER_DATA)
cover: export POLICY_AGENT_STATIC_BIN := $(CURDIR)/$(AGENT)
cover: $(COVER_AGENT) $(AGENT) ## Run the tests, write bin/cover/profile.out and print coverage by package (PACKAGES=, TESTFLAGS=)
	rm -rf '$(COVER_DATA)' && mkdir -p '$(COVER_DATA)'
	$(call with-testenv,$(COVER_AGENT)) go test -count=1 -vet=off -timeout=30m $(COVER_FLAGS) $(PACKAGES) $(TESTFLAGS) \
		-args -test.gocoverdir='$(COVER_DATA)'
	go tool covdata textfmt -i='$(COVER_DATA)' -o $(COVER_PROFILE)
	@awk -v module='$(MODULE)' -f build/cover.awk $(COVER_PROFILE)
