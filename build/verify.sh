#!/usr/bin/env bash
# Fails if `make generate` changes or adds a file. Other uncommitted changes are ignored.
set -euo pipefail
cd "$(dirname "$0")/.."

print_checksums() {
  git ls-files --cached --others --exclude-standard | while IFS= read -r file; do
    [[ ! -f $file ]] || printf '%s\0' "$file"
  done | xargs -0 cksum
}

before=$(print_checksums)
"${MAKE:-make}" --no-print-directory generate
after=$(print_checksums)
if [[ $before != "$after" ]]; then
  echo "These generated files were out of date. They have been regenerated; commit them:" >&2
  comm -13 <(sort <<<"$before") <(sort <<<"$after") | cut -d ' ' -f 3- >&2
  exit 1
fi
