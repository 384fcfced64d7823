-- What the router calls at home to describe PL/Proxy functions and to find their clusters. See package plproxy.

-- The router's language plproxy, as opposed to the real extension's. NULL if there is none.
CREATE OR REPLACE FUNCTION shunt.plproxy_language() RETURNS oid
LANGUAGE sql STABLE
RETURN (SELECT l.oid FROM pg_language l JOIN pg_proc handler ON handler.oid = l.lanplcallfoid
        WHERE l.lanname = 'plproxy' AND handler.prosrc = 'plpgsql_call_handler');

-- plproxy.Type
CREATE OR REPLACE FUNCTION shunt.plproxy_type(type oid) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_object('oid', oid::bigint, 'sql', format('%s.%I', typnamespace::regnamespace, typname), 'pseudo', typtype = 'p')
    FROM pg_type WHERE oid = type
$$;

-- A function's arguments of all modes. place counts the input arguments alone.
CREATE OR REPLACE FUNCTION shunt.plproxy_arguments(p pg_catalog.pg_proc)
RETURNS TABLE (number bigint, place bigint, name text, type oid, input boolean, output boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT n, count(*) FILTER (WHERE input) OVER (ORDER BY n), nullif(name, ''), type, input, mode IN ('o', 'b', 't')
    FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargmodes, p.proargnames) WITH ORDINALITY a (type, mode, name, n),
         coalesce(mode NOT IN ('o', 't'), true) input
$$;

-- plproxy.Definition
CREATE OR REPLACE FUNCTION shunt.plproxy_definition(routine oid) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET standard_conforming_strings = on
SET DateStyle = 'ISO' SET IntervalStyle = 'iso_8601' SET extra_float_digits = 3 AS $$
    SELECT convert_to(jsonb_build_object(
        'oid', p.oid::bigint, 'name', format('%s.%I', p.pronamespace::regnamespace, p.proname), 'source', p.prosrc,
        'set', p.proretset, 'strict', p.proisstrict, 'volatile', p.provolatile = 'v', 'variadic', p.provariadic <> 0,
        'executable', has_function_privilege(p.oid, 'EXECUTE'),
        'definer', CASE WHEN p.prosecdef THEN pg_get_userbyid(p.proowner) END,
        'settings', (SELECT jsonb_agg(ARRAY[name, substr(setting, length(name) + 2)])
                     FROM unnest(p.proconfig) setting, split_part(setting, '=', 1) name
                     WHERE NOT EXISTS (SELECT FROM pg_settings s WHERE s.name = name.name AND s.context <> 'user')),
        'shadowed', EXISTS (SELECT FROM pg_proc WHERE proname IN ('hashtext', 'hashint4', 'hashint8') AND oid >= 16384),
        'arguments', (
            SELECT jsonb_agg(shunt.plproxy_type(a.type) || jsonb_build_object(
                'name', a.name, 'default', pg_get_function_arg_default(p.oid, a.number::integer),
                'element', shunt.plproxy_type(e.oid), 'delimiter', e.typdelim) ORDER BY a.number)
            FROM shunt.plproxy_arguments(p) a LEFT JOIN pg_type e ON e.typarray = a.type WHERE a.input),
        'result', shunt.plproxy_type(p.prorettype),
        'columns', CASE p.prorettype WHEN 'record'::regtype THEN (
            SELECT jsonb_agg(shunt.plproxy_type(type) || jsonb_build_object('name', coalesce(name, 'column' || n)) ORDER BY n)
            FROM (SELECT *, row_number() OVER (ORDER BY number) n FROM shunt.plproxy_arguments(p) WHERE output) a
        ) ELSE (
            SELECT jsonb_agg(shunt.plproxy_type(atttypid) || jsonb_build_object('name', attname) ORDER BY attnum)
            FROM pg_type t JOIN pg_attribute ON attrelid = t.typrelid
            WHERE t.oid = (shunt.base_type(p.prorettype, -1)).type AND attnum > 0 AND NOT attisdropped
        ) END)::text, 'UTF8')
    FROM pg_proc p WHERE p.oid = routine
$$;

-- Whether a value of one type is taken where another is wanted, with no cast written.
CREATE OR REPLACE FUNCTION shunt.plproxy_accepts(wanted oid, given oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT g.oid IN (w.oid, 'unknown'::regtype) OR g.oid = 'record'::regtype AND w.typtype = 'c'
        OR w.typtype = 'p' AND (w.typname !~ 'array$' OR w.typname ~ 'nonarray$' OR g.typcategory = 'A')
        OR EXISTS (SELECT FROM pg_cast WHERE castcontext = 'i' AND ((castsource, casttarget) = (g.oid, w.oid)
                   OR g.typcategory = 'A' AND w.typcategory = 'A' AND (castsource, casttarget) = (g.typelem, w.typelem)))
    FROM pg_type w, pg_type g WHERE w.oid = (shunt.base_type(wanted, -1)).type AND g.oid = given
$$;

-- The overload that a call means, by PostgreSQL's rules, given that PostgreSQL accepts the call. NULL if these leave several.
-- An argument that is passed by position has an empty name.
CREATE OR REPLACE FUNCTION shunt.plproxy_overload(candidates oid[], types oid[], names text[]) RETURNS oid
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    WITH pair AS (
        SELECT p.oid, given.n, shunt.plproxy_accepts(w.oid, g.oid) AS accepted, g.oid = 'unknown'::regtype AS unknown,
               w.oid = g.oid AS exact, w.typispreferred AS preferred, w.typcategory AS category, g.typcategory AS given_category
        FROM pg_proc p
        CROSS JOIN unnest(types, names) WITH ORDINALITY given (type, name, n)
        JOIN pg_type g ON g.oid = given.type
        LEFT JOIN shunt.plproxy_arguments(p) a ON a.input AND CASE given.name WHEN '' THEN a.place = given.n ELSE a.name = given.name END
        LEFT JOIN pg_type w ON w.oid = CASE WHEN p.provariadic <> 0 AND given.n >= p.pronargs THEN p.provariadic ELSE a.type END
        WHERE p.oid = ANY (candidates)
    ), ranked AS (
        SELECT oid, rank() OVER (ORDER BY count(*) FILTER (WHERE exact) DESC,
                                          count(*) FILTER (WHERE exact OR preferred AND category = given_category) DESC,
                                          count(*) FILTER (WHERE unknown AND category = 'S') DESC,
                                          count(*) FILTER (WHERE unknown AND preferred) DESC)
        FROM pair GROUP BY oid HAVING bool_and(accepted IS TRUE))
    SELECT min(oid) FROM ranked WHERE rank = 1 HAVING count(*) = 1
$$;

-- What the name of a cluster means to the current role, whose search path is given: remote.finding.
CREATE OR REPLACE FUNCTION shunt.plproxy_find(cluster text, path name[]) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    server pg_foreign_server := (SELECT s FROM pg_foreign_server s WHERE srvname::text = cluster);
    mapping pg_user_mappings;
    finding json;
BEGIN
    IF server.oid IS NULL THEN
        finding := json_build_object(
            'table', (SELECT json_build_object('schema', object_owner, 'object', object_name) FROM shunt.partitions
                      WHERE partition = 0 AND (cluster IN (object_owner || '.' || object_name, format('%I.%I', object_owner, object_name))
                                               OR cluster IN (object_name, quote_ident(object_name)) AND object_owner = ANY (path))
                      ORDER BY array_position(path, object_owner::name) LIMIT 1),
            'functions', (SELECT count(*) = 3 FROM pg_proc WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = 'plproxy')
                          AND proname IN ('get_cluster_version', 'get_cluster_partitions', 'get_cluster_config')
                          AND pronargs = 1 AND proargtypes[0] = 'text'::regtype));
    ELSIF NOT has_server_privilege(server.oid, 'USAGE') THEN
        PERFORM shunt.fail('42501', format('permission denied for foreign server %s', cluster), 'Grant the role USAGE on the server.');
    ELSE
        SELECT * INTO mapping FROM pg_user_mappings
        WHERE srvid = server.oid AND (umuser = 0 OR usename = current_user) ORDER BY umuser DESC LIMIT 1;
        IF NOT FOUND THEN
            PERFORM shunt.fail('42704', format('user mapping not found for "%s"', current_user), 'Create one for the role, or for PUBLIC.');
        END IF;
        finding := json_build_object(
            'server', true, 'options', (SELECT fdwoptions FROM pg_foreign_data_wrapper WHERE oid = server.srvfdw) || server.srvoptions,
            'login', mapping.umoptions,
            'hiddenMapping', CASE WHEN mapping.umuser = 0 AND NOT pg_has_role(server.srvowner, 'USAGE') THEN mapping.umid::bigint END);
    END IF;
    RETURN encode(convert_to(finding::text, 'UTF8'), 'base64');
END
$$;

-- Runs a query of two columns under some settings. It has no SET clause, since the query needs the caller's
-- search path, and so it names nothing without a schema.
CREATE OR REPLACE FUNCTION shunt.plproxy_evaluate(names text[], settings text[], query text, arguments text[])
RETURNS TABLE (a text, b text)
LANGUAGE plpgsql AS $$
DECLARE
    before pg_catalog.text[] := ARRAY(SELECT pg_catalog.current_setting(name, true) FROM pg_catalog.unnest(names) name);
BEGIN
    PERFORM pg_catalog.set_config(name, value, true) FROM ROWS FROM (pg_catalog.unnest(names), pg_catalog.unnest(settings)) s (name, value);
    RETURN QUERY EXECUTE query USING arguments;
    PERFORM pg_catalog.set_config(name, value, true) FROM ROWS FROM (pg_catalog.unnest(names), pg_catalog.unnest(before)) s (name, value);
END
$$;

-- plproxy_evaluate as another role, in a transaction that must be rolled back.
-- Code can undo SET ROLE, so any but a superuser's runs inside a SECURITY DEFINER function, where it cannot.
CREATE OR REPLACE FUNCTION shunt.plproxy_evaluate_as(owner name, names text[], settings text[], query text, arguments text[])
RETURNS TABLE (a text, b text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT rolsuper FROM pg_roles WHERE rolname = owner) THEN
        PERFORM set_config('role', owner, true), set_config('transaction_read_only', 'on', true);
        RETURN QUERY SELECT * FROM shunt.plproxy_evaluate(names, settings, query, arguments);
    ELSE
        CREATE FUNCTION pg_temp.confined(text[], text[], text, text[]) RETURNS TABLE (a text, b text)
        LANGUAGE sql SECURITY DEFINER AS 'SELECT * FROM shunt.plproxy_evaluate($1, $2, $3, $4)';
        EXECUTE format('ALTER FUNCTION pg_temp.confined OWNER TO %I', owner);
        PERFORM set_config('transaction_read_only', 'on', true);
        RETURN QUERY SELECT * FROM pg_temp.confined(names, settings, query, arguments);
    END IF;
END
$$;
