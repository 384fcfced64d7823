-- What the router reads at home around a client's DDL, with the client's rights.

-- The placed tables, views and sequences. This and shunt.maps read no view, since pg_dump's sessions may not.
CREATE OR REPLACE FUNCTION shunt.placed_relations() RETURNS SETOF oid
LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT relation::oid FROM shunt.placement p, shunt.find_relation(p.schema_name, p.object_name) relation
    WHERE p.holders @> '[{"state": "current"}]' AND p.kind <> 'function' AND relation IS NOT NULL;
END;

CREATE OR REPLACE FUNCTION shunt.maps(schema_name text, object_name text) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
RETURN EXISTS (SELECT FROM shunt.rule r WHERE r.schema_name = maps.schema_name AND r.object_name IN ('*', maps.object_name));

-- Whether a change of the layout is at work on a table.
CREATE OR REPLACE FUNCTION shunt.is_moving(relation oid) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
RETURN EXISTS (SELECT FROM shunt.move m, shunt.name_of(relation) n
               WHERE NOT m.ended AND m.progress -> 'tables' ? concat(n ->> 'schema', '.', n ->> 'object'));

-- The columns that own a sequence or take their default from it.
CREATE OR REPLACE FUNCTION shunt.sequence_uses() RETURNS TABLE (sequence oid, relation oid, owns boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT s.seqrelid, d.refobjid, true FROM pg_sequence s
    JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_class'::regclass, s.seqrelid, 'pg_class'::regclass)
    UNION ALL
    SELECT s.seqrelid, f.adrelid, false FROM pg_sequence s
    JOIN pg_depend d ON (d.classid, d.refclassid, d.refobjid) = ('pg_attrdef'::regclass, 'pg_class'::regclass, s.seqrelid)
    JOIN pg_attrdef f ON f.oid = d.objid;
END;

-- Answers a ddl.Question with a ddl.Resolution. It runs under the caller's search path, and its documents are UTF-8.
CREATE OR REPLACE FUNCTION shunt.survey_names(question bytea) RETURNS bytea
LANGUAGE sql STABLE SET jit = off
BEGIN ATOMIC
    WITH RECURSIVE asked (q) AS (
        SELECT convert_from(question, 'UTF8')::jsonb
    ), named (place, oid) AS (
        SELECT place, to_regclass(name)::oid FROM asked, jsonb_array_elements_text(q -> 'names') WITH ORDINALITY e (name, place)
    ), reached (oid) AS (
        SELECT oid FROM named
        UNION
        SELECT e.follower FROM reached r, asked, LATERAL (
            SELECT conrelid FROM pg_constraint WHERE (q -> 'referrers')::boolean AND confrelid = r.oid
            UNION ALL
            SELECT inhrelid FROM pg_inherits WHERE (q -> 'descendants')::boolean AND inhparent = r.oid
            UNION ALL
            SELECT d.refobjid FROM pg_rewrite w
            JOIN pg_class v ON v.oid = w.ev_class AND v.relkind = 'v'
            JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_class'::regclass)
            WHERE (q -> 'viewed')::boolean AND w.ev_class = r.oid) e (follower)
    ), placed (oid) AS (
        SELECT shunt.placed_relations() FROM asked WHERE q ->> 'sweep' <> ''
        UNION SELECT oid FROM reached WHERE shunt.is_placed(oid)
    )
    SELECT convert_to(jsonb_build_object(
        'relations', (SELECT jsonb_agg(jsonb_build_object(
                          'name', shunt.name_of(c.oid), 'table', shunt.name_of(coalesce(i.indrelid, c.oid)),
                          'placed', shunt.is_placed(coalesce(i.indrelid, c.oid)), 'needed', c.relkind IN ('S', 'c')) ORDER BY n.place)
                      FROM named n LEFT JOIN pg_class c ON c.oid = n.oid LEFT JOIN pg_index i ON i.indexrelid = c.oid),
        'reached', (SELECT jsonb_agg(shunt.name_of(c.oid) ORDER BY c.oid) FROM pg_class c
                    WHERE c.oid = ANY (ARRAY(TABLE placed)) AND c.relkind IN ('r', 'p') AND CASE q ->> 'sweep'
                        WHEN '' THEN c.oid IN (TABLE reached)
                        ELSE c.relkind = 'r' AND pg_has_role(c.relowner, 'USAGE') AND (q ->> 'sweep' <> 'clustered' OR EXISTS (
                            SELECT FROM pg_index WHERE indrelid = c.oid AND indisclustered)) END),
        'sequences', (SELECT jsonb_agg(shunt.name_of(u.sequence) ORDER BY u.sequence) FROM shunt.sequence_uses() u
                      WHERE u.owns AND u.relation = ANY (ARRAY(TABLE reached INTERSECT TABLE placed))),
        'moving', EXISTS (SELECT FROM named n LEFT JOIN pg_index i ON i.indexrelid = n.oid WHERE shunt.is_moving(coalesce(i.indrelid, n.oid))),
        'mapsNew', q ->> 'creates' <> '' AND shunt.maps(coalesce(nullif(q ->> 'schema', ''), current_schema()), q ->> 'creates')
    )::text, 'UTF8')
    FROM asked;
END;

-- A definition.Entry for each object that a target may have too, and for the relations that are known already.
-- A version is made of the addresses of catalog rows, and so changes whenever one of them is written or deleted.
-- Of other relations it lists only those among the surroundings, unless that is NULL.
DROP FUNCTION IF EXISTS shunt.inventory(oid[]);
CREATE OR REPLACE FUNCTION shunt.inventory(known oid[], surroundings oid[]) RETURNS jsonb
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan
AS $$
DECLARE
    placed oid[] := CASE WHEN surroundings IS NULL THEN ARRAY(SELECT shunt.placed_relations())
                         ELSE ARRAY(SELECT oid FROM unnest(surroundings) oid WHERE shunt.is_placed(oid)) END;
    schemas oid[] := ARRAY(SELECT oid FROM pg_namespace WHERE shunt.is_user_schema(nspname));
BEGIN
    RETURN (
    WITH RECURSIVE uses AS NOT MATERIALIZED (
        SELECT * FROM shunt.sequence_uses()
    ), joining (oid) AS (
        SELECT inhrelid FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
        WHERE inhparent = ANY (placed) AND inhrelid <> ALL (placed) AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't'
        UNION SELECT inhrelid FROM joining j JOIN pg_inherits ON inhparent = j.oid
    ), relations (oid) AS (
        SELECT unnest(placed || known)
        UNION TABLE joining
        UNION SELECT sequence FROM uses WHERE relation = ANY (placed || known)
        UNION SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
              WHERE c.relkind IN ('r', 'p', 'v') AND n.nspname IN (SELECT object_owner FROM shunt.mappings WHERE object_name = '*')
                AND (surroundings IS NULL OR c.oid = ANY (surroundings))
    ), object (catalog, oid, kind, namespace, name, args, keyword, target, version, rights, relation) AS (
        SELECT tableoid, oid, 'relation', relnamespace, relname, '', CASE relkind WHEN 'v' THEN 'VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END,
               oid::regclass::text, concat(xmin, ctid), concat(relowner::regrole, relacl), oid
        FROM pg_class WHERE oid = ANY (ARRAY(TABLE relations))
        UNION ALL
        SELECT tableoid, oid, 'function', pronamespace, proname, oidvectortypes(proargtypes), 'ROUTINE',
               oid::regprocedure::text, concat(xmin, ctid), concat(proowner::regrole, proacl), NULL
        FROM pg_proc WHERE oid >= 16384 AND pronamespace = ANY (schemas)
        UNION ALL
        SELECT t.tableoid, t.oid, 'type', typnamespace, typname, '', 'TYPE', t.oid::regtype::text, concat(t.xmin, t.ctid), typowner::regrole::text, c.oid
        FROM (SELECT oid FROM pg_type WHERE typtype IN ('d', 'e', 'r') UNION ALL SELECT reltype FROM pg_class WHERE relkind = 'c') own
        JOIN pg_type t USING (oid) LEFT JOIN pg_class c ON c.oid = t.typrelid
        WHERE t.oid >= 16384 AND typnamespace = ANY (schemas)
        UNION ALL
        SELECT tableoid, oid, 'collation', collnamespace, collname, '', 'COLLATION', oid::regcollation::text, concat(xmin, ctid), collowner::regrole::text, NULL
        FROM pg_collation WHERE oid >= 16384 AND collnamespace = ANY (schemas)
        UNION ALL
        SELECT tableoid, oid, 'schema', oid, '', '', 'SCHEMA', oid::regnamespace::text, concat(xmin, ctid), concat(nspowner::regrole, nspacl), NULL
        FROM pg_namespace WHERE oid = ANY (schemas) AND surroundings IS NULL
    )
    SELECT jsonb_agg(jsonb_build_object(
        'catalog', o.catalog::bigint, 'oid', o.oid::bigint, 'kind', o.kind, 'schema', n.nspname, 'name', o.name, 'args', o.args,
        'keyword', o.keyword, 'sql', o.target, 'version', md5(concat(o.version, m.version, o.rights)), 'rights', concat(o.rights, m.rights),
        'members', m.members, 'joins', o.relation IN (TABLE joining),
        'identity', CASE WHEN o.kind NOT IN ('relation', 'schema') THEN shunt.identity(o.catalog, o.oid) END,
        'users', CASE o.keyword WHEN 'SEQUENCE' THEN (SELECT jsonb_agg(DISTINCT shunt.name_of(u.relation)) FROM uses u WHERE u.sequence = o.oid) END)
        ORDER BY o.oid)
    FROM object o JOIN pg_namespace n ON n.oid = o.namespace, LATERAL (
        SELECT string_agg(version, '' ORDER BY version), string_agg(rights, '' ORDER BY number),
               jsonb_agg(jsonb_build_object('kind', kind, 'number', number::bigint, 'name', name, 'version', version, 'inherited', CASE kind
                   WHEN 'COLUMN' THEN (SELECT attinhcount > 0 FROM pg_attribute WHERE (attrelid, attnum) = (o.relation, number::integer))
                   WHEN 'CONSTRAINT' THEN (SELECT coninhcount > 0 AND contype = 'c' FROM pg_constraint WHERE oid = number) END)) FILTER (WHERE kind <> '')
        FROM (SELECT CASE o.kind WHEN 'type' THEN 'ATTRIBUTE' ELSE 'COLUMN' END, a.attnum::oid, a.attname,
                     concat(a.xmin, a.ctid, d.oid), a.attacl::text
              FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
              WHERE a.attrelid = o.relation AND a.attnum > 0 AND NOT a.attisdropped AND o.keyword <> 'SEQUENCE'
              UNION ALL SELECT CASE WHEN contype IN ('n', 't') THEN '' ELSE 'CONSTRAINT' END, oid, conname, concat(xmin, ctid), NULL
                        FROM pg_constraint WHERE conrelid = o.relation
              UNION ALL SELECT CASE contype WHEN 'n' THEN '' ELSE 'CONSTRAINT' END, oid, conname, concat(xmin, ctid), NULL
                        FROM pg_constraint WHERE o.kind = 'type' AND (conrelid, contypid) = (0, o.oid)
              UNION ALL SELECT 'INDEX', c.oid, c.relname, concat(c.xmin, c.ctid, i.xmin, i.ctid), NULL
                        FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = o.relation
              UNION ALL SELECT CASE WHEN tgisinternal OR tgparentid <> 0 OR tgname = 'shunt_twin' THEN '' ELSE 'TRIGGER' END, oid, tgname, concat(xmin, ctid), NULL
                        FROM pg_trigger WHERE tgrelid = o.relation
              UNION ALL SELECT 'POLICY', oid, polname, concat(xmin, ctid, polroles::regrole[]), NULL FROM pg_policy WHERE polrelid = o.relation
              UNION ALL SELECT 'VALUE', oid, enumlabel, concat(xmin, ctid), NULL FROM pg_enum WHERE o.kind = 'type' AND enumtypid = o.oid
              UNION ALL SELECT 'PARAMETERS', seqrelid, '', concat(xmin, ctid), NULL FROM pg_sequence WHERE seqrelid = o.relation
              UNION ALL SELECT '', 0, '', concat(xmin, ctid), NULL FROM pg_rewrite WHERE ev_class = o.relation
              UNION ALL SELECT '', 0, '', concat(xmin, ctid), NULL FROM pg_statistic_ext WHERE stxrelid = o.relation
              UNION ALL SELECT '', 0, '', concat(xmin, ctid), NULL FROM pg_inherits WHERE inhrelid = o.relation
              UNION ALL SELECT '', 0, '', concat(xmin, ctid), NULL FROM pg_inherits WHERE inhparent = o.relation
              UNION ALL SELECT '', 0, '', concat(u.relation, u.owns), NULL FROM uses u WHERE o.keyword = 'SEQUENCE' AND u.sequence = o.oid
             ) member (kind, number, name, version, rights)) m (version, rights, members)
    WHERE o.oid = ANY (known) OR NOT EXISTS (SELECT FROM pg_depend e WHERE (e.classid, e.objid) = (o.catalog, o.oid)
                      AND (e.deptype = 'e' OR e.deptype = 'i' AND o.kind = 'function')));
END
$$;
SELECT shunt.make_portable('shunt.inventory(oid[], oid[])');

-- A definition.ColumnDetail for each column.
CREATE OR REPLACE FUNCTION shunt.columns(relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    RETURN (
    SELECT jsonb_agg(jsonb_build_object(
        'name', a.attname, 'type', format_type(a.atttypid, a.atttypmod), 'collate', shunt.collate_sql(a.attcollation, a.atttypid),
        'notNull', a.attnotnull, 'inherited', a.attinhcount > 0,
        'identity', CASE WHEN NOT c.relispartition THEN CASE a.attidentity WHEN 'a' THEN 'ALWAYS' WHEN 'd' THEN 'BY DEFAULT' END END,
        CASE a.attgenerated WHEN '' THEN 'default' ELSE 'generated' END, pg_get_expr(d.adbin, relation),
        'initial', CASE a.attgenerated WHEN '' THEN pg_get_expr(initial, relation) END,
        'volatile', a.attidentity <> '' OR EXISTS (
            SELECT FROM regexp_matches(initial::text, ':(?:op)?funcid (\d+)', 'g') call JOIN pg_proc p ON p.oid = call[1]::oid
            WHERE p.provolatile = 'v'),
        'primaryKey', EXISTS (SELECT FROM pg_constraint k WHERE k.conrelid = relation AND k.contype = 'p' AND a.attnum = ANY (k.conkey)),
        'sequences', (SELECT jsonb_agg(shunt.object_id('pg_class', s.seqrelid)) FROM pg_sequence s WHERE s.seqrelid IN (
            SELECT refobjid FROM pg_depend WHERE (classid, objid, refclassid) = ('pg_attrdef'::regclass, d.oid, 'pg_class'::regclass)
            UNION ALL
            SELECT objid FROM pg_depend WHERE (classid, refclassid, refobjid, refobjsubid, deptype)
                                            = ('pg_class'::regclass, 'pg_class'::regclass, relation, a.attnum, 'i'))))
        ORDER BY a.attnum)
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid JOIN pg_class c ON c.oid = a.attrelid
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum), coalesce(d.adbin, t.typdefaultbin) initial
    WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped);
END
$$;
SELECT shunt.make_portable('shunt.columns(regclass)');

-- Sets some settings for the transaction, and returns the values that they had.
CREATE OR REPLACE FUNCTION shunt.swap_settings(settings jsonb) RETURNS jsonb
LANGUAGE plpgsql
AS $$
DECLARE
    before jsonb := (SELECT pg_catalog.jsonb_object_agg(name, pg_catalog.current_setting(name, true)) FROM pg_catalog.jsonb_object_keys(settings) name);
BEGIN
    PERFORM pg_catalog.set_config(key, value, true) FROM pg_catalog.jsonb_each_text(settings);
    RETURN before;
END
$$;
