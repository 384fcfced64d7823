package compiler

import (
	"encoding/json"

	"github.com/pgshunt/pgshunt/plproxy"
)

// These questions are asked under the client's search path, so every name and operator in them has its schema.

// routinesSQL describes the functions of a name, as plproxy.Routine, and the types of that name, since a call may be a cast.
// It leaves out temporary ones: anybody can create those, and an unqualified call never means them.
const routinesSQL = `(SELECT pg_catalog.json_agg(r) FROM (
	SELECT n.nspname, p.proname AS name, l.lanname AS language, p.prosrc AS source,
	       CASE WHEN p.prokind OPERATOR(pg_catalog.=) 'f' THEN pg_catalog.pg_get_functiondef(p.oid) END AS definition,
	       ARRAY(SELECT name FROM ROWS FROM (pg_catalog.unnest(p.proargnames), pg_catalog.unnest(p.proargmodes)) a (name, mode)
	             WHERE mode IS NULL OR mode OPERATOR(pg_catalog.<>) ALL ('{o,t}')) AS arguments,
	       'b' OPERATOR(pg_catalog.=) ANY (p.proargmodes) AS inout
	FROM pg_catalog.pg_proc p
	JOIN pg_catalog.pg_language l ON l.oid OPERATOR(pg_catalog.=) p.prolang
	JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) p.pronamespace
	WHERE p.proname OPERATOR(pg_catalog.=) %[2]s::pg_catalog.name
	UNION ALL
	SELECT n.nspname, t.typname, '', '', '', NULL, NULL
	FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid OPERATOR(pg_catalog.=) t.typnamespace
	WHERE t.typtype OPERATOR(pg_catalog.<>) 'c' AND t.typname OPERATOR(pg_catalog.=) %[2]s::pg_catalog.name) r
WHERE NOT pg_catalog.starts_with(nspname, 'pg_temp_') AND (nspname OPERATOR(pg_catalog.=) %[1]s OR %[1]s OPERATOR(pg_catalog.=) ''))`

// grantsSQL gives plproxy.Grants for a function.
const grantsSQL = `(SELECT pg_catalog.json_build_object(
		'public', pg_catalog.has_function_privilege('public', oid, 'EXECUTE') AND NOT needs_schema,
		'schema', CASE WHEN needs_schema THEN pronamespace::pg_catalog.int8 END)
	FROM pg_catalog.pg_proc, LATERAL (
		SELECT pg_catalog.has_schema_privilege(pronamespace, 'USAGE')
		       AND NOT pg_catalog.has_schema_privilege('public', pronamespace, 'USAGE')) s (needs_schema)
	WHERE oid OPERATOR(pg_catalog.=) %d::pg_catalog.oid)`

// loadAccessChecks finds out what a call of a PL/Proxy function must check: the caller's rights, and where its connection strings lead.
func (s stager) loadAccessChecks(f *plproxy.Function) error {
	if err := s.askJSON(&f.Grants, grantsSQL, f.OID); err != nil {
		return err
	}
	return f.TraceArguments(func(schema, name string) (routines []plproxy.Routine, err error) {
		err = s.askJSON(&routines, routinesSQL, utf8Literal(schema), utf8Literal(name))
		return routines, err
	})
}

// askJSON decodes the value of an expression of type json or jsonb. NULL leaves into as it is.
func (s stager) askJSON(into any, format string, args ...any) error {
	document, err := s.ask("pg_catalog.convert_to("+format+"::pg_catalog.text, 'UTF8')", args...)
	if document == nil {
		return err
	}
	return json.Unmarshal(document, into)
}
