#!/bin/sh
# Usage: scripts/install.sh postgresql|pgbouncer|plproxy|sysbench
#
# Installs the program with the system's package manager, unless it is already there.
# With apt but neither root nor sudo, it unpacks the packages under the user's cache directory.
set -eu
cd "$(dirname "$0")/.."

program=${1:-}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pgshunt
stale_lists="some package lists could not be updated; going on with the rest"

say() { echo "pgshunt: $*" >&2; }
fail() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null; }

can_be_root() {
	[ "$(id -u)" = 0 ] || { have sudo && { sudo -n true 2>/dev/null || { [ -t 0 ] && sudo -v; }; }; }
}

as_root() {
	can_be_root || fail "installing $program takes root. Have this run, then try again: $*"
	if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# apt_unpack extracts a package and whatever it lacks, and wraps its programs so that they find their libraries.
apt_unpack() {
	say "no root access, so unpacking it under $cache"
	mkdir -p "$cache/apt/lists/partial" "$cache/apt/archives/partial" "$cache/root" "$cache/bin"
	cat >"$cache/apt/conf" <<-END
		Dir::State::Lists "$cache/apt/lists";
		Dir::Cache "$cache/apt";
		Debug::NoLocking "true";
		#clear APT::Update::Post-Invoke;
		#clear APT::Update::Post-Invoke-Success;
	END
	apt-get -c "$cache/apt/conf" -qq update || say "$stale_lists"
	apt-get -c "$cache/apt/conf" -qq install --download-only --reinstall --no-install-recommends "$1"
	for package in "$cache"/apt/archives/*.deb; do
		dpkg -x "$package" "$cache/root"
	done
	rm -rf "$cache/apt"

	libraries=$(printf '%s:' "$cache"/root/usr/lib/*-linux-* "$cache"/root/lib/*-linux-*)
	for path in "$cache"/root/usr/lib/postgresql/*/bin/* "$cache/root/usr/sbin/pgbouncer" "$cache/root/usr/bin/sysbench"; do
		[ -x "$path" ] || continue
		wrapper=$cache/bin/${path##*/}
		printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' "${libraries%:}" "$path" >"$wrapper"
		chmod +x "$wrapper"
	done
}

# shellcheck disable=SC2086 # the package lists are meant to split
install() {
	say "installing $program"
	if have apt-get && can_be_root; then
		as_root apt-get -qq update || say "$stale_lists"
		as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$program"
	elif have apt-get; then
		apt_unpack "$program"
	elif have dnf; then
		as_root dnf -y install $dnf_packages
	elif have apk; then
		as_root apk add $apk_packages
	elif have pacman; then
		as_root pacman -S --needed --noconfirm "$program"
	elif have brew; then
		brew install "$brew_formula"
	else
		fail "found none of apt-get, dnf, apk, pacman and brew. Install $program, then try again."
	fi
}

case $program in
postgresql)
	dnf_packages="postgresql-server postgresql-contrib"
	apk_packages="postgresql postgresql-contrib icu-data-full"
	brew_formula=postgresql@18
	go build -o bin/pgbin ./scripts/pgbin
	# PGSHUNT_PG_BIN names an installation, and adding another would not mend it.
	[ -n "${PGSHUNT_PG_BIN:-}" ] || bin/pgbin >/dev/null 2>&1 || install
	bin/pgbin >/dev/null || fail "https://www.postgresql.org/download/ has current packages for most systems."
	;;
pgbouncer | sysbench)
	dnf_packages=$program apk_packages=$program brew_formula=$program
	have "$program" || install
	;;
plproxy) # the real extension, which only the tests and the benchmark compare with
	go build -o bin/pgbin ./scripts/pgbin
	bin/pgbin -plproxy >/dev/null 2>&1 && exit
	have apt-get || { say "PL/Proxy is installed only with apt. Without it, the tests that compare with it fail."; exit; }
	set -- /usr/lib/postgresql/*/bin/initdb "$cache"/root/usr/lib/postgresql/*/bin/initdb
	version=$(ls "$@" 2>/dev/null | sed -n '1s,.*/\([0-9]*\)/bin/initdb,\1,p')
	program=postgresql-${version:-15}-plproxy
	install
	bin/pgbin -plproxy >/dev/null
	;;
*)
	fail "usage: $0 postgresql|pgbouncer|plproxy|sysbench"
	;;
esac
