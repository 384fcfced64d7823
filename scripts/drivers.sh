#!/bin/sh
# Usage: scripts/drivers.sh CLIENT...
#
# Installs what e2e/clients needs for each client that is named, unless it is already there:
# Debian's packages, and from npm node-postgres, which goes under the user's cache directory.
set -eu

node_dir=${XDG_CACHE_HOME:-$HOME/.cache}/pgshunt/node
missing=

debian() {
	for package; do
		dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
	done
}

for client; do
	case $client in
	Psql | Pgx) ;;
	Psycopg) debian python3-psycopg ;;
	Asyncpg) debian python3-asyncpg ;;
	SQLAlchemy) debian python3-sqlalchemy python3-psycopg2 ;;
	Django) debian python3-django python3-psycopg2 ;;
	JDBC)
		debian libpostgresql-jdbc-java
		command -v javac >/dev/null || debian default-jdk-headless
		;;
	Node) command -v npm >/dev/null || debian nodejs npm ;;
	*)
		echo "pgshunt: there is no client called $client; the Makefile lists them" >&2
		exit 1
		;;
	esac
done

if [ -n "$missing" ]; then
	echo "pgshunt: installing Debian's$missing" >&2
	sudo=
	[ "$(id -u)" = 0 ] || sudo=sudo
	$sudo apt-get -qq update || echo "pgshunt: some package lists could not be updated; going on with the rest" >&2
	# shellcheck disable=SC2086 # the list is meant to split
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends $missing
fi

case " $* " in
*" Node "*)
	[ -d "$node_dir/node_modules/pg-cursor" ] ||
		npm install --no-audit --no-fund --no-save --ignore-scripts --prefix "$node_dir" pg@8.23.1 pg-cursor@2.22.1 pg-copy-streams@7.0.0
	;;
esac
