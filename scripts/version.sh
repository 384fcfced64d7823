#!/bin/sh
# Usage: scripts/version.sh MAJOR
#
# Prints the directory that holds the programs of one major version of PostgreSQL.
# Unless Debian's packages have put it there, it comes from conda-forge. As root it goes under /opt,
# since servers then run as another user, and otherwise under the user's cache directory.
set -eu

major=${1:?usage: $0 MAJOR}
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/pgshunt/postgresql-$major
[ "$(id -u)" != 0 ] || prefix=/opt/pgshunt/postgresql-$major

for dir in "/usr/lib/postgresql/$major/bin" "$prefix/bin"; do
	if [ -x "$dir/initdb" ]; then
		echo "$dir"
		exit
	fi
done

if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
	echo "pgshunt: PostgreSQL $major comes from conda-forge. Install micromamba, mamba or conda, then try again." >&2
	exit 1
fi
echo "pgshunt: installing PostgreSQL $major in $prefix" >&2
"$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "postgresql=$major" >&2
echo "$prefix/bin"
