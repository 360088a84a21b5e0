#!/usr/bin/env bash
# rootfs.sh BINARY DIR creates the image's file tree in DIR. The Dockerfile and the tests share it.
set -euo pipefail
umask 022

binary=${1:?usage: $0 BINARY DIR} root=${2:?usage: $0 BINARY DIR}
mkdir -p "$root/usr/local/bin" "$root/etc" "$root/licenses"
install -m 755 "$binary" "$root/usr/local/bin/policy-agent"
# Open Cluster Management's add-on runs the binary by this name.
ln -s policy-agent "$root/usr/local/bin/config-policy-controller"
install -m 644 "$(dirname "$0")/../LICENSE" "$root/licenses/LICENSE"
echo 'policy-agent:x:1001:0::/:/sbin/nologin' >"$root/etc/passwd"
