#!/usr/bin/env bash
# Prints the directory that contains prometheus and promtool: the one on PATH if it exists, or else one in $TOOLS.
# On first use it installs them there from the system's apt sources or from source. conda-forge has no promtool.
set -euo pipefail

module=github.com/prometheus/prometheus@v0.305.0
dir=${TOOLS:-$(cd "$(dirname "$0")/.." && pwd)/bin/tools}/prometheus

has_all_programs() { [[ -x $1/prometheus && -x $1/promtool ]]; }

# Extracts the packages into the directory $1, which needs no root privileges and starts no service.
install_from_apt() {
  command -v apt-get >/dev/null && mkdir -p "$1/lists/partial" && cd "$1" || return
  local apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1/cache" -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update && "${apt[@]}" download prometheus && dpkg-deb -x prometheus_*.deb . || return
  # Newer releases have promtool in a separate package.
  [[ -x usr/bin/promtool ]] || { "${apt[@]}" download promtool && dpkg-deb -x promtool_*.deb .; }
}

# `go install` with a version rejects the module's exclude directives, so it is built in the module's directory.
install_from_source() {
  echo "Compiling $module, which takes several minutes" >&2
  cd "$1" && go mod download "$module" && cd "$(go list -m -f '{{.Dir}}' "$module")" &&
    GOWORK=off GOBIN=$1/usr/bin go install ./cmd/prometheus ./cmd/promtool
}

if installed=$(command -v promtool) && has_all_programs "${installed%/*}"; then
  dir=${installed%/*}
elif ! has_all_programs "$dir"; then
  echo "Fetching prometheus and promtool into $dir" >&2
  mkdir -p "$dir"
  temp_directory=$(mktemp -d "$(cd "$dir" && pwd)/download.XXXXXX")
  trap 'rm -rf "$temp_directory"' EXIT
  if ! (install_from_apt "$temp_directory") >&2 && ! (install_from_source "$temp_directory") >&2; then
    echo "The tests need prometheus and promtool. Install Prometheus (https://prometheus.io/download) on PATH." >&2
    exit 1
  fi
  mv -f "$temp_directory"/usr/bin/{prometheus,promtool} "$dir"
fi
cd "$dir" && pwd
