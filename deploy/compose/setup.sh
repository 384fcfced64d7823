#!/bin/sh
# Usage: setup.sh TARGET...
#
# Makes each of the hosts a target of the same name, and turns routing on. It is safe to repeat.
set -eu

sql() { psql -X -qAt -v ON_ERROR_STOP=1 "$@"; }

id=$(sql -h home -c 'SELECT shunt.router_id()')
verifier=$(sql -h home -c 'SELECT rolpassword FROM pg_authid WHERE rolname = current_user')

for target; do
	# Each server has salted the password its own way, and a client's proof opens only a verifier identical to home's.
	sql -h "$target" -v id="$id" -v verifier="$verifier" <<-'END'
		ALTER ROLE CURRENT_USER PASSWORD :'verifier';
		CALL shunt.accept_mapping('public', :'id');
	END
	# The router takes the user, the database and the password from its PG* variables.
	sql -h router -p 6432 -v target="$target" <<-'END'
		SELECT format('CALL shunt.add_target(%L, %L)', :'target', 'host=' || :'target')
		WHERE NOT EXISTS (SELECT FROM shunt.targets WHERE name = :'target') \gexec
	END
done
sql -h router -p 6432 -c 'CALL shunt.enable_routing()'
