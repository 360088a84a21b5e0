#!/usr/bin/env bash
# tool.sh NAME [ARG...] runs a development tool at its pinned version, installing it into $TOOLS on first use.
set -euo pipefail

case ${1:-} in
  controller-gen) version=0.23.0 package=sigs.k8s.io/controller-tools/cmd/controller-gen ;;
  setup-envtest) version=0.25.3 package=sigs.k8s.io/controller-runtime/tools/setup-envtest ;;
  golangci-lint) version=2.16.0 package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint ;;
  *) echo "usage: $0 controller-gen|golangci-lint|setup-envtest [ARG...]" >&2 && exit 2 ;;
esac
name=$1
shift
prefix=${TOOLS:-$(cd "$(dirname "$0")/.." && pwd)/bin/tools}/$name-$version

if [[ ! -x $prefix/bin/$name ]]; then
  echo "Installing $name $version into $prefix" >&2
  GOBIN=$prefix/bin go install "$package@v$version"
fi
exec "$prefix/bin/$name" "$@"
