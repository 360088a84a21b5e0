#!/usr/bin/env bash
# dist.sh OS/ARCH... replaces dist/ with an archive for each platform, and their checksums.
set -euo pipefail
cd "$(dirname "$0")/.."

exit_with_error() { echo "$1" >&2 && exit 1; }

(($# > 0)) || exit_with_error "usage: $0 OS/ARCH..."
[[ ${VERSION:-} =~ ^[A-Za-z0-9._+-]+$ ]] || exit_with_error "VERSION is '${VERSION:-}'; set it to something like v1.2.3."
for platform; do
  go tool dist list | grep -xF "$platform" >/dev/null || exit_with_error "Go has no platform '$platform'; see \`go tool dist list\`."
  [[ $platform != windows/* ]] || command -v zip >/dev/null || exit_with_error "The archive for $platform needs zip."
done

temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
mkdir "$temp_directory/dist"

for platform; do
  os=${platform%/*} arch=${platform#*/}
  name=policy-agent_${VERSION}_${os}_$arch
  echo "Building $name" >&2
  mkdir "$temp_directory/$name"
  GOOS=$os GOARCH=$arch build/compile.sh "$temp_directory/$name/policy-agent$(GOOS=$os GOARCH=$arch go env GOEXE)"
  cp -R LICENSE README.md CHANGELOG.md deploy docs examples "$temp_directory/$name"
  if [[ $os == windows ]]; then
    (cd "$temp_directory" && zip -qr "dist/$name.zip" "$name")
  else
    tar -C "$temp_directory" -czf "$temp_directory/dist/$name.tar.gz" "$name"
  fi
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
(cd "$temp_directory/dist" && "${checksum[@]}" policy-agent_* >SHA256SUMS)
rm -rf dist
mv "$temp_directory/dist" dist
