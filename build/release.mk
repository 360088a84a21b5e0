PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

IMAGE       ?= localhost/policy-agent:dev
ENGINE      ?= $(shell command -v docker || command -v podman)
IMAGE_FLAGS ?=

.PHONY: dist image

dist: ## Write archives and checksums to dist/ (VERSION=, PLATFORMS=)
	VERSION='$(VERSION)' build/dist.sh $(PLATFORMS)

image: ## Build the container image (IMAGE=, ENGINE=, IMAGE_FLAGS=)
	$(or $(ENGINE),$(error make image needs docker or podman)) build -f build/Dockerfile \
		--build-arg VERSION='$(VERSION)' -t '$(IMAGE)' $(IMAGE_FLAGS) .
