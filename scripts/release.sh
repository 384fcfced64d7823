#!/bin/sh
# Usage: scripts/release.sh VERSION
#
# Builds dist/pgshunt-VERSION-OS-ARCH.tar.gz for this machine, and its checksum.
set -eu
cd "$(dirname "$0")/.."

version=${1:?usage: $0 VERSION}
name=pgshunt-$version-$(go env GOOS)-$(go env GOARCH)
dir=dist/$name
rm -rf "$dir"
mkdir -p "$dir/completions" "$dir/systemd"

CGO_ENABLED=1 go build -trimpath -ldflags="-s -X main.release=$version" -o "$dir/pgshunt" ./cmd/pgshunt
cp -R README.md CHANGELOG.md LICENSE docs "$dir"
cp deploy/pgshunt.service deploy/pgshunt.env "$dir/systemd"
"$dir/pgshunt" completion bash >"$dir/completions/pgshunt.bash"
"$dir/pgshunt" completion zsh >"$dir/completions/pgshunt.zsh"
"$dir/pgshunt" completion fish >"$dir/completions/pgshunt.fish"

# The licences of what is linked in ask to go with it.
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/pgshunt | sort -u |
	while read -r module source; do
		for file in "$source"/LICEN[CS]E* "$source"/NOTICE* "$source"/COPYING*; do
			[ ! -f "$file" ] || { printf '\n==== %s: %s\n\n' "$module" "${file##*/}" && cat "$file"; }
		done
	done >"$dir/THIRD_PARTY_LICENSES"

chmod -R u=rwX,go=rX "$dir"
tar -C dist --owner=0 --group=0 --numeric-owner -czf "$dir.tar.gz" "$name"
rm -rf "$dir"
cd dist
{ sha256sum "$name.tar.gz" 2>/dev/null || shasum -a 256 "$name.tar.gz"; } >"$name.tar.gz.sha256"
echo "$dir.tar.gz"
