#!/usr/bin/env bash
# Prints the directory that contains kube-apiserver, etcd and kubectl: $KUBEBUILDER_ASSETS if that is set,
# or else one in $TOOLS. On first use it downloads them there from conda-forge or with setup-envtest.
set -euo pipefail

version=1.34.3
programs=(kube-apiserver etcd kubectl)
build=$(cd "$(dirname "$0")" && pwd)
dir=${KUBEBUILDER_ASSETS:-${TOOLS:-${build%/*}/bin/tools}/kubernetes-$version}

has_all_programs() {
  local program
  for program in "${programs[@]}"; do [[ -x $dir/$program ]] || return 1; done
}

exit_with_error() {
  cat >&2 <<TEXT
$1
The tests and the demo need these programs: ${programs[*]}. Either
  - set KUBEBUILDER_ASSETS to a directory that contains them, or
  - unset it and install micromamba (https://mamba.readthedocs.io), to get them from conda-forge, or
  - unset it and allow access to github.com, from where setup-envtest gets them.
TEXT
  exit 1
}

# Downloads the programs into a subdirectory of $1, and prints that subdirectory.
download_programs() {
  if command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$1/conda" -c conda-forge \
      "kubernetes-server=$version" "kubernetes-client=$version" etcd >&2 && echo "$1/conda/bin"
  else
    "$build/tool.sh" setup-envtest use "${version%.*}.x" --bin-dir "$1" -p path
  fi
}

if ! has_all_programs; then
  [[ -z ${KUBEBUILDER_ASSETS:-} ]] || exit_with_error "KUBEBUILDER_ASSETS is $dir, which does not contain all the programs."
  echo "Fetching ${programs[*]} into $dir" >&2
  mkdir -p "$dir"
  temp_directory=$(mktemp -d "$dir/download.XXXXXX")
  trap 'chmod -R u+w "$temp_directory" && rm -rf "$temp_directory"' EXIT
  download_directory=$(download_programs "$temp_directory") || exit_with_error "The download failed."
  # The rename is atomic, so an interrupted or concurrent run cannot leave a partial file.
  for program in "${programs[@]}"; do
    cp "$download_directory/$program" "$temp_directory/$program"
    mv -f "$temp_directory/$program" "$dir/$program"
  done
fi
cd "$dir" && pwd
