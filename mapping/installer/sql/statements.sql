-- What the router calls on a client's own connection, to plan and run its statements.
-- Documents travel as UTF-8 bytes, so that client_encoding cannot change them.

-- Text that reads back as the same value under any settings.
CREATE OR REPLACE FUNCTION shunt.exact_text(value anyelement) RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET DateStyle = 'ISO' SET IntervalStyle = 'iso_8601' SET extra_float_digits = 3
AS $$ SELECT pg_catalog.format('%s', value) $$;

-- The two stages of avg and the variances over floats, with the state that PostgreSQL's parallel workers use.
CREATE OR REPLACE AGGREGATE shunt.float_state(double precision) (
    SFUNC = pg_catalog.float8_accum, COMBINEFUNC = pg_catalog.float8_combine,
    STYPE = double precision[], INITCOND = '{0,0,0}', PARALLEL = SAFE);
CREATE OR REPLACE AGGREGATE shunt.float_combine(double precision[]) (
    SFUNC = pg_catalog.float8_combine, STYPE = double precision[], INITCOND = '{0,0,0}');

-- The variance of exact numbers, or its root, from their count and sums, at the scale that PostgreSQL gives it.
CREATE OR REPLACE FUNCTION shunt.variance(n numeric, total numeric, squares numeric, sample boolean, root boolean)
RETURNS numeric LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog AS $$
DECLARE
    result numeric := n * squares - total * total;
BEGIN
    IF n <= sample::integer THEN
        RETURN NULL;
    ELSIF result = 'NaN' THEN
        RETURN result;
    ELSIF result <= 0 THEN
        RETURN 0;
    END IF;
    result := result / (n * (n - sample::integer));
    RETURN CASE WHEN root THEN round(sqrt(round(result, scale(result) + 40)), scale(result)) ELSE result END;
END
$$;

-- The type under any domains, and the modifier that its values get.
CREATE OR REPLACE FUNCTION shunt.base_type(INOUT type oid, INOUT modifier integer, OUT not_null boolean)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog AS $$
DECLARE
    domain pg_type;
BEGIN
    not_null := false;
    LOOP
        SELECT * INTO domain FROM pg_type t WHERE t.oid = type AND t.typtype = 'd';
        EXIT WHEN NOT FOUND;
        type := domain.typbasetype;
        modifier := greatest(modifier, domain.typtypmod);
        not_null := not_null OR domain.typnotnull;
    END LOOP;
END
$$;

-- The type and collation of an expression: catalog.Type.
CREATE OR REPLACE FUNCTION shunt.type_of(value anyelement, modifier integer) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog AS $$
DECLARE
    its_type oid := pg_typeof(value);
    its_collation oid;
BEGIN
    IF (SELECT typcollation <> 0 FROM pg_type WHERE oid = its_type) THEN
        its_collation := pg_collation_for(value)::regcollation;
    END IF;
    RETURN (
        SELECT convert_to(json_build_object(
            'name', format_type(t.oid, CASE WHEN t.typtype = 'd' THEN -1 ELSE type_of.modifier END),
            'narrowed', t.typtype = 'd' OR type_of.modifier >= 0, 'notNull', b.not_null,
            'base', base.oid::bigint, 'array', base.typarray::bigint, 'pseudo', base.typtype = 'p',
            'binary', base.typtype = 'e' OR base.oid < 10000 AND base.typtype <> 'p'
                      AND base.typsend <> 0 AND base.typarray <> 0 AND base.typcategory <> 'Z',
            'collation', c.oid::regcollation::text,
            'needs', array_remove(ARRAY[shunt.type_identity(t.oid), shunt.identity_of('pg_collation', coalesce(c.oid, 0))], NULL),
            'bytewise', CASE WHEN c.collprovider = 'd' THEN d.datlocprovider ELSE c.collprovider END IN ('b', 'c')
                        AND CASE WHEN c.collprovider = 'd' AND d.datlocprovider = 'c' THEN d.datcollate
                                 ELSE c.collcollate END ~* '^(C|POSIX|C\.UTF-?8)$')::text, 'UTF8')
        FROM pg_type t, shunt.base_type(t.oid, -1) b
        JOIN pg_type base ON base.oid = b.type
        JOIN pg_database d ON d.datname = current_database()
        LEFT JOIN pg_collation c ON c.oid = its_collation
        WHERE t.oid = its_type);
END
$$;

-- The relations and functions that a view names, and through other views too if deep.
CREATE OR REPLACE FUNCTION shunt.view_uses(view oid, deep boolean) RETURNS TABLE (catalog oid, object oid)
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    WITH RECURSIVE uses (catalog, object) AS (
        SELECT 'pg_class'::regclass::oid, view
        UNION
        SELECT d.refclassid, d.refobjid
        FROM uses u
        JOIN pg_class c ON u.catalog = 'pg_class'::regclass AND c.oid = u.object AND c.relkind = 'v'
        JOIN pg_rewrite r ON r.ev_class = c.oid AND r.ev_type = '1'
        JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        WHERE d.refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass) AND (deep OR u.object = view))
    SELECT * FROM uses WHERE object <> view
$$;

-- A table that the current role would read otherwise than the view's owner does, if there is one.
CREATE OR REPLACE FUNCTION shunt.read_as_owner(view pg_catalog.pg_class) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT min(t.oid::regclass::text)
    FROM shunt.view_uses(view.oid, false) u
    JOIN pg_class t ON u.catalog = 'pg_class'::regclass AND t.oid = u.object AND t.relkind NOT IN ('S', 'c')
    JOIN pg_roles owner ON owner.oid = view.relowner
    WHERE owner.rolname <> current_user
      AND NOT EXISTS (SELECT FROM pg_options_to_table(view.reloptions)
                      WHERE CASE WHEN option_name = 'security_invoker' THEN option_value::boolean END)
      AND NOT (has_table_privilege(t.oid, 'SELECT') AND has_schema_privilege(t.relnamespace, 'USAGE')
               AND has_table_privilege(owner.oid, t.oid, 'SELECT')
               AND (NOT t.relrowsecurity
                    OR NOT row_security_active(t.oid)
                       AND (owner.rolsuper OR owner.rolbypassrls
                            OR pg_has_role(owner.oid, t.relowner, 'USAGE') AND NOT t.relforcerowsecurity)))
$$;

-- nextval for an identity column, which takes a privilege on its table and none on its sequence.
CREATE OR REPLACE FUNCTION shunt.next_identity(sequence regclass) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regclass := (SELECT refobjid FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, sequence, 'i'));
BEGIN
    IF has_any_column_privilege(shunt.caller(), owner, 'INSERT') IS NOT TRUE THEN
        RAISE insufficient_privilege USING MESSAGE = format('permission denied for table %s', coalesce(owner, sequence));
    END IF;
    RETURN nextval(sequence);
END
$$;

-- A copied table, and those that foreign keys tie to it through copied tables alone: catalog.Relation.Tied.
CREATE OR REPLACE FUNCTION shunt.tied_copies(relation oid) RETURNS json
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN (
        WITH RECURSIVE copied AS NOT MATERIALIZED (
            SELECT c.oid, n.nspname, c.relname
            FROM pg_class c
            JOIN pg_namespace n ON n.oid = c.relnamespace
            JOIN shunt.placement p ON (p.schema_name, p.object_name) = (n.nspname::text COLLATE "default", c.relname::text COLLATE "default")
            WHERE p.kind = 'table' AND p.distribution IS NULL AND jsonb_array_length(p.holders) > 1
        ), tied AS (
            SELECT * FROM copied WHERE oid = relation
            UNION
            SELECT other.*
            FROM tied
            JOIN pg_constraint k ON k.contype = 'f' AND tied.oid IN (k.conrelid, k.confrelid)
            JOIN copied other ON other.oid = CASE tied.oid WHEN k.conrelid THEN k.confrelid ELSE k.conrelid END)
        SELECT json_object_agg(oid, json_build_object('schema', nspname, 'object', relname)) FROM tied);
END
$$;

-- catalog.Relation
CREATE OR REPLACE FUNCTION shunt.describe_relation(c pg_catalog.pg_class) RETURNS json
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog SET standard_conforming_strings = on
SET DateStyle = 'ISO' SET IntervalStyle = 'iso_8601' SET extra_float_digits = 3 AS $$
BEGIN
    RETURN json_build_object(
        'oid', c.oid::bigint,
        'name', json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = c.relnamespace), 'object', c.relname),
        'kind', c.relkind,
        'signature', CASE WHEN c.oid >= 16384 AND c.relpersistence <> 't' THEN shunt.signature(c.oid) END,
        'runsCode', c.relhasrules AND c.relkind <> 'v' OR EXISTS (
            SELECT FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid
            WHERE t.tgrelid = c.oid AND NOT t.tgisinternal AND p.pronamespace <> 'shunt'::regnamespace),
        'code', CASE WHEN c.oid >= 16384 AND (c.relhastriggers OR c.relhasrules OR c.relhassubclass) THEN shunt.reached_code('pg_class', c.oid) END,
        'readable', has_table_privilege(c.oid, 'SELECT'),
        'writable', has_table_privilege(c.oid, 'INSERT') AND has_table_privilege(c.oid, 'UPDATE') AND has_table_privilege(c.oid, 'DELETE'),
        'referenced', c.relhastriggers AND EXISTS (
            SELECT FROM pg_trigger t JOIN pg_constraint k ON k.oid = t.tgconstraint WHERE t.tgrelid = c.oid AND k.confrelid = c.oid),
        'tied', CASE WHEN c.relhastriggers THEN shunt.tied_copies(c.oid) END,
        'rowSecurity', c.relrowsecurity,
        'uniqueKeys', CASE WHEN c.relhasindex AND (c.relkind = 'p' OR NOT c.relhassubclass) THEN (
            SELECT json_agg(ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum = ANY (i.indkey[:i.indnkeyatts - 1])))
            FROM pg_index i
            WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indexprs IS NULL AND i.indpred IS NULL) END,
        'columns', (
            SELECT json_agg(json_build_object(
                'name', a.attname, 'type', b.type::bigint, 'modifier', b.modifier,
                'typeName', format_type(b.type, b.modifier),
                -- An interval's modifier decides how it is read.
                'plainTypeName', format_type(b.type, CASE WHEN b.type IN ('interval'::regtype, 'interval[]'::regtype) THEN b.modifier ELSE -1 END),
                'collatable', a.attcollation <> 0,
                'deterministic', coalesce((SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation), true),
                'primaryKey', EXISTS (SELECT FROM pg_constraint k
                                      WHERE k.conrelid = c.oid AND k.contype = 'p' AND NOT k.condeferrable AND a.attnum = ANY (k.conkey)),
                'identity', a.attidentity <> '', 'generated', a.attgenerated <> '',
                'default', CASE
                    WHEN a.attidentity <> '' THEN (
                        SELECT format('%s(%L::regclass)', CASE WHEN has_sequence_privilege(d.objid, 'USAGE, UPDATE')
                                                               THEN 'nextval' ELSE 'shunt.next_identity' END, d.objid::regclass)
                        FROM pg_depend d
                        WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, c.oid, a.attnum)
                          AND d.classid = 'pg_class'::regclass AND d.deptype = 'i')
                    WHEN a.attgenerated <> '' THEN NULL
                    WHEN a.atthasdef THEN (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
                                           WHERE adrelid = c.oid AND adnum = a.attnum)
                    ELSE (SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = a.atttypid) END)
                ORDER BY a.attnum)
            FROM pg_attribute a, shunt.base_type(a.atttypid, a.atttypmod) b
            WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
        'view', CASE WHEN c.relkind = 'v' AND (c.oid >= 16384 OR c.relname IN ('pg_sequences', 'pg_matviews')) THEN json_build_object(
            'definition', pg_get_viewdef(c.oid),
            'readable', has_table_privilege(c.oid, 'SELECT'),
            'partlyReadable', has_any_column_privilege(c.oid, 'SELECT'),
            'readAsOwner', shunt.read_as_owner(c),
            'uses', (SELECT json_agg(json_build_object('schema', n.nspname, 'object', coalesce(t.relname, p.proname)))
                     FROM shunt.view_uses(c.oid, true) u
                     LEFT JOIN pg_class t ON u.catalog = 'pg_class'::regclass AND t.oid = u.object
                     LEFT JOIN pg_proc p ON u.catalog = 'pg_proc'::regclass AND p.oid = u.object
                     JOIN pg_namespace n ON n.oid = coalesce(t.relnamespace, p.pronamespace)),
            'callsProxy', EXISTS (SELECT FROM shunt.view_uses(c.oid, true) u JOIN pg_proc p ON p.oid = u.object
                                  WHERE u.catalog = 'pg_proc'::regclass AND p.prolang = shunt.plproxy_language()),
            'runsCode', pg_get_viewdef(c.oid) ~ 'set_config|advisory|nextval' OR EXISTS (
                SELECT FROM shunt.view_uses(c.oid, true) u JOIN pg_proc p ON p.oid = u.object
                WHERE u.catalog = 'pg_proc'::regclass AND p.provolatile = 'v')) END);
END
$$;

CREATE OR REPLACE FUNCTION shunt.identity_of(kind regclass, object oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog AS $$
BEGIN
    IF object < 16384 THEN
        RETURN NULL;
    END IF;
    RETURN coalesce((SELECT o.identity FROM shunt.objects o WHERE o.catalog = kind AND o.oid = object), 'only at home');
END
$$;

-- The identity of a type, or of its element.
CREATE OR REPLACE FUNCTION shunt.type_identity(type oid) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT shunt.identity_of('pg_type', CASE WHEN typcategory = 'A' AND typtype = 'b' THEN typelem ELSE oid END)
    FROM pg_type WHERE oid = type
$$;

-- catalog.Overload
CREATE OR REPLACE FUNCTION shunt.describe_overload(p pg_catalog.pg_proc, identity text) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog AS $$
BEGIN
    RETURN json_build_object(
        'name', json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = p.pronamespace), 'object', p.proname),
        'identity', identity, 'kind', p.prokind, 'volatility', p.provolatile, 'parallel', p.proparallel,
        'returnsSet', p.proretset,
        'minArgs', p.pronargs - p.pronargdefaults,
        'maxArgs', CASE WHEN p.provariadic <> 0 OR p.prokind = 'p' THEN 100 ELSE p.pronargs END,
        'oid', p.oid::bigint, 'proxy', identity IS NOT NULL AND p.prolang = shunt.plproxy_language(),
        'compiled', (SELECT lanname IN ('c', 'internal') FROM pg_language WHERE oid = p.prolang),
        'source', CASE WHEN identity IS NOT NULL THEN shunt.reached_code('pg_proc', p.oid) END,
        'argumentTypes', CASE WHEN identity IS NOT NULL THEN
            (SELECT json_agg(shunt.type_identity(t)) FROM unnest(p.proargtypes::oid[]) t WHERE t >= 16384) END);
END
$$;

-- What each name means under a search path: a catalog.Entry for each catalog.Key.
CREATE OR REPLACE FUNCTION shunt.look_up(keys bytea, path name[]) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    key record;
    parts text[];
    schemas oid[];
    relation pg_class;
    entry json;
    entries json[] := '{}';
BEGIN
    FOR key IN SELECT * FROM json_to_recordset(convert_from(keys, 'UTF8')::json)
                          AS (kind text, schema text, name text, "column" text) LOOP
        IF key.kind = 'sequence' THEN
            parts := parse_ident(key.name, false);
            key.schema := coalesce(parts[cardinality(parts) - 1], '');
            key.name := parts[cardinality(parts)];
        END IF;
        schemas := CASE key.schema WHEN 'pg_temp' THEN ARRAY[pg_my_temp_schema()] ELSE ARRAY(
            SELECT n.oid
            FROM unnest(CASE key.schema WHEN '' THEN path ELSE ARRAY[key.schema::name] END) WITH ORDINALITY s (name, place)
            JOIN pg_namespace n ON n.nspname = s.name ORDER BY s.place) END;

        CASE key.kind
        WHEN 'relation', 'sequence' THEN
            SELECT c.* INTO relation -- one schema at a time, since a thousand others may have the name too
            FROM unnest(schemas) WITH ORDINALITY s (oid, place),
                 LATERAL (SELECT * FROM pg_class WHERE relname = key.name::name AND relnamespace = s.oid LIMIT 1) c
            ORDER BY s.place LIMIT 1;
            IF key."column" <> '' THEN
                SELECT * INTO relation FROM pg_class c
                WHERE c.oid = pg_get_serial_sequence(relation.oid::regclass::text, key."column")::regclass;
            END IF;
            entry := CASE WHEN FOUND THEN json_build_object('relation', shunt.describe_relation(relation),
                'shadowable', key.schema = '' AND relation.relnamespace <> ALL (schemas[:2])) END;
        WHEN 'function' THEN
            SELECT json_build_object('overloads', json_agg(shunt.describe_overload(p, shunt.identity_of('pg_proc', (p).oid))))
            INTO entry
            FROM (SELECT DISTINCT ON (p.proargtypes) p FROM pg_proc p
                  WHERE p.proname = key.name::name AND p.pronamespace = ANY (schemas)
                  ORDER BY p.proargtypes, array_position(schemas, p.pronamespace)) visible;
        WHEN 'operator' THEN
            SELECT json_build_object('overloads', json_agg(shunt.describe_overload(p, shunt.identity_of('pg_operator', o.oid))))
            INTO entry
            FROM pg_operator o JOIN pg_proc p ON p.oid = o.oprcode
            WHERE o.oprname = key.name::name AND o.oprnamespace = ANY (schemas) AND o.oid >= 16384;
        WHEN 'type' THEN
            SELECT json_build_object('oid', t.oid::bigint, 'identity', shunt.type_identity(t.oid)) INTO entry
            FROM pg_type t WHERE t.typname = key.name::name AND t.typnamespace = ANY (schemas)
            ORDER BY array_position(schemas, t.typnamespace) LIMIT 1;
        WHEN 'collation' THEN
            SELECT json_build_object('oid', c.oid::bigint, 'identity', shunt.identity_of('pg_collation', c.oid)) INTO entry
            FROM pg_collation c WHERE c.collname = key.name::name AND c.collnamespace = ANY (schemas)
            ORDER BY array_position(schemas, c.collnamespace) LIMIT 1;
        END CASE;
        entries := entries || entry;
    END LOOP;
    RETURN convert_to(to_json(entries)::text, 'UTF8');
END
$$;

DROP FUNCTION IF EXISTS shunt.apply_settings; -- format 1 had it

-- catalog.Size. As in PostgreSQL's planner, the rows follow from the table's size now and its density when last analysed.
CREATE OR REPLACE FUNCTION shunt.size_of(schema text, name text) RETURNS json
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT json_build_object(
        'rows', CASE WHEN c.relkind NOT IN ('r', 'm') THEN 1000
                     ELSE pg_relation_size(c.oid) / current_setting('block_size')::integer
                          * CASE WHEN c.reltuples > 0 AND c.relpages > 0 THEN c.reltuples / c.relpages ELSE 100 END END,
        'distinct', (SELECT json_object_agg(attname, n_distinct) FROM pg_stats
                     WHERE schemaname = n.nspname AND tablename = c.relname AND n_distinct <> 0))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = schema::name AND c.relname = size_of.name::name
$$;

-- Home's own cursors, but for the router's portals. To a client, pg_cursors is these and those that the router keeps.
CREATE OR REPLACE VIEW shunt.home_cursors AS SELECT * FROM pg_catalog.pg_cursors WHERE name !~ '^pgshunt ';
-- Likewise for prepared statements.
DROP VIEW IF EXISTS shunt.home_statements; -- its columns depend on the version of PostgreSQL that made it
CREATE VIEW shunt.home_statements AS SELECT * FROM pg_catalog.pg_prepared_statements WHERE from_sql;
GRANT SELECT ON shunt.home_cursors, shunt.home_statements TO PUBLIC;

-- The types of the parameters of a statement that the session has prepared.
CREATE OR REPLACE FUNCTION shunt.parameters_of(prepared text) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT convert_to(json_build_object('types', json_agg(t::oid::bigint ORDER BY n), 'names', json_agg(format_type(t, -1) ORDER BY n))::text, 'UTF8')
    FROM pg_prepared_statements s, unnest(s.parameter_types) WITH ORDINALITY p (t, n) WHERE s.name = prepared
$$;
