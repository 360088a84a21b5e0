#!/usr/bin/env bash
# compile.sh OUTPUT builds the static release binary for $GOOS and $GOARCH, with its version set to $VERSION.
set -euo pipefail

# shellcheck disable=SC2086 # RELEASE_FLAGS is a list.
CGO_ENABLED=0 go build ${RELEASE_FLAGS--trimpath} -o "${1:?usage: $0 OUTPUT}" \
  -ldflags "-s -w -X $(go list -m)/pkg/process/version.Version=${VERSION:-}" .
