-- Definitions as documents, from which the router recreates an object in another database.

-- Names an object in a way that holds in any database: definition.ID.
-- An extension stands for its members, and an element or a table for the types made from it.
CREATE OR REPLACE FUNCTION shunt.object_id(catalog regclass, object oid) RETURNS jsonb
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    t pg_type := (SELECT r FROM pg_type r WHERE catalog = 'pg_type'::regclass AND r.oid = object);
    extension name := (SELECT e.extname FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid
                       WHERE (d.classid, d.objid, d.deptype) = (catalog, object, 'e'));
BEGIN
    CASE
    WHEN extension IS NOT NULL THEN
        RETURN jsonb_build_object('kind', 'extension', 'name', extension);
    WHEN t.typsubscript = 'array_subscript_handler'::regproc THEN
        RETURN shunt.object_id(catalog, t.typelem);
    WHEN t.typtype = 'm' THEN
        RETURN shunt.object_id(catalog, (SELECT rngtypid FROM pg_range WHERE rngmultitypid = object));
    WHEN (SELECT relkind <> 'c' FROM pg_class WHERE oid = t.typrelid) THEN
        RETURN shunt.object_id('pg_class', t.typrelid);
    ELSE
        RETURN (
            SELECT jsonb_build_object('kind', o.kind, 'schema', n.nspname, 'name', o.name, 'args', o.args)
            FROM (SELECT 'type', t.typnamespace, t.typname, '' WHERE t.oid IS NOT NULL
                  UNION ALL SELECT 'relation', relnamespace, relname, '' FROM pg_class
                            WHERE catalog = 'pg_class'::regclass AND oid = object AND relkind NOT IN ('i', 'I', 'c')
                  UNION ALL SELECT 'function', pronamespace, proname, oidvectortypes(proargtypes) FROM pg_proc
                            WHERE catalog = 'pg_proc'::regclass AND oid = object
                  UNION ALL SELECT 'collation', collnamespace, collname, '' FROM pg_collation
                            WHERE catalog = 'pg_collation'::regclass AND oid = object) o (kind, namespace, name, args)
            JOIN pg_namespace n ON n.oid = o.namespace
            WHERE shunt.is_user_schema(n.nspname));
    END CASE;
END
$$;
SELECT shunt.make_portable('shunt.object_id(regclass, oid)');

-- The ids of what an object depends on, or one column of it. A constraint's index counts as part of the constraint.
CREATE OR REPLACE FUNCTION shunt.needs(catalog regclass, object oid, column_number integer DEFAULT 0) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(DISTINCT id), '[]')
        FROM (SELECT catalog, object
              UNION ALL SELECT 'pg_class', conindid FROM pg_constraint
                        WHERE catalog = 'pg_constraint'::regclass AND oid = object AND contype <> 'f') s (classid, objid)
        JOIN pg_depend d USING (classid, objid), shunt.object_id(d.refclassid, d.refobjid) id
        WHERE d.refobjid >= 16384 AND d.deptype = 'n' AND column_number IN (d.objsubid, 0) AND id IS NOT NULL);
END
$$;

CREATE OR REPLACE FUNCTION shunt.part_document(p shunt.part, relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN jsonb_build_object('kind', p.kind, 'name', p.name, 'definition', p.definition, 'removal', p.removal,
        'roles', p.roles, 'rank', p.rank,
        'needs', coalesce(shunt.needs(p.catalog, p.oid), '[]')
                 || CASE p.kind WHEN 'column' THEN shunt.needs('pg_class', relation, p.rank) ELSE '[]' END,
        'completion', CASE p.catalog WHEN 'pg_constraint'::regclass THEN (
            SELECT format('ALTER TABLE %s ', relation) || CASE
                WHEN contype IN ('p', 'u') THEN format('ADD CONSTRAINT %1$I %2$s USING INDEX %1$I %3$s DEFERRABLE INITIALLY %4$s', conname,
                    CASE contype WHEN 'p' THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, CASE WHEN NOT condeferrable THEN 'NOT' END,
                    CASE WHEN condeferred THEN 'DEFERRED' ELSE 'IMMEDIATE' END)
                WHEN contype IN ('c', 'f') THEN format('VALIDATE CONSTRAINT %I', conname) END
            FROM pg_constraint WHERE oid = p.oid) END,
        'perStatement', CASE p.kind WHEN 'trigger' THEN (
            SELECT tgtype & 1 = 0 OR num_nonnulls(tgoldtable, tgnewtable) > 0 FROM pg_trigger WHERE oid = p.oid) END,
        'before', CASE p.kind WHEN 'trigger' THEN (SELECT tgtype & 2 <> 0 FROM pg_trigger WHERE oid = p.oid) END);
END
$$;

CREATE OR REPLACE FUNCTION shunt.describe_sequence(c pg_class) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT jsonb_build_object(
    'create', concat(CASE WHEN d.deptype IS DISTINCT FROM 'i' THEN format('CREATE SEQUENCE %s AS %s; ', c.oid::regclass, s.seqtypid::regtype) END,
                     reset),
    'reset', reset, 'range', range,
    'needs', CASE d.deptype WHEN 'i' THEN jsonb_build_array(shunt.object_id('pg_class', d.refobjid)) ELSE '[]' END,
    'table', shunt.object_id('pg_class', d.refobjid),
    'attach', CASE d.deptype WHEN 'a' THEN format('ALTER SEQUENCE %s OWNED BY %s.%I', c.oid::regclass, d.refobjid::regclass, a.attname) END,
    'users', (SELECT jsonb_agg(jsonb_build_object('table', shunt.object_id('pg_class', u.attrelid), 'column', u.attname,
                                                  'integer', u.atttypid = ANY ('{int2,int4,int8}'::regtype[])))
              FROM (SELECT d.refobjid, d.refobjsubid
                    UNION SELECT f.adrelid, f.adnum FROM pg_depend e JOIN pg_attrdef f ON f.oid = e.objid
                          WHERE (e.classid, e.refclassid, e.refobjid) = ('pg_attrdef'::regclass, 'pg_class'::regclass, c.oid)) k (relation, number)
              JOIN pg_attribute u ON (u.attrelid, u.attnum) = (k.relation, k.number)
              JOIN pg_class t ON t.oid = u.attrelid AND t.relpersistence <> 't'))
FROM pg_sequence s
CROSS JOIN format('INCREMENT BY %s MINVALUE %s MAXVALUE %s START WITH %s', s.seqincrement, s.seqmin, s.seqmax, s.seqstart) range
CROSS JOIN format('ALTER SEQUENCE %s AS %s %s RESTART CACHE %s %s CYCLE', c.oid::regclass, s.seqtypid::regtype, range, s.seqcache,
                  CASE WHEN NOT s.seqcycle THEN 'NO' END) reset
LEFT JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_class'::regclass, c.oid, 'pg_class'::regclass) AND d.deptype IN ('a', 'i')
LEFT JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
WHERE s.seqrelid = c.oid
$$;

CREATE OR REPLACE FUNCTION shunt.describe_relation(relation regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    c pg_class := (SELECT r FROM pg_class r WHERE r.oid = relation);
    options text := (SELECT ' WITH (' || string_agg(format('%I = %L', option_name, option_value), ', ') || ')' FROM pg_options_to_table(c.reloptions));
    form text := CASE c.relkind WHEN 'r' THEN 'table' WHEN 'p' THEN 'table' WHEN 'v' THEN 'view' WHEN 'S' THEN 'sequence'
                                WHEN 'm' THEN 'materialized view' WHEN 'f' THEN 'foreign table' WHEN 'c' THEN 'composite type' ELSE 'index' END;
    partitioning text := ' PARTITION BY ' || pg_get_partkeydef(relation);
    parents jsonb := (SELECT jsonb_agg(shunt.object_id('pg_class', inhparent)) FROM pg_inherits WHERE inhrelid = relation);
    parts jsonb;
    columns text;
BEGIN
    SELECT jsonb_agg(shunt.part_document(p, relation) ORDER BY p.rank, p.name),
           string_agg(p.definition, ', ' ORDER BY p.rank) FILTER (WHERE p.kind = 'column')
    INTO parts, columns FROM shunt.parts(relation) p;
    RETURN jsonb_build_object('form', form, 'owner', pg_get_userbyid(c.relowner), 'parts', parts,
                              'target', CASE c.relkind WHEN 'v' THEN 'VIEW ' ELSE 'TABLE ' END || relation::text)
        || CASE form
        WHEN 'sequence' THEN shunt.describe_sequence(c)
        WHEN 'table' THEN jsonb_build_object(
            'create', format('CREATE %sTABLE %s (%s)%s%s', CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END, relation, columns, partitioning, options),
            'partitioned', c.relkind = 'p', 'partition', c.relispartition, 'parents', parents,
            'children', (SELECT jsonb_agg(shunt.name_of(inhrelid) ORDER BY inhrelid::regclass::text COLLATE "C") FROM pg_inherits WHERE inhparent = relation),
            'shape', concat(columns, partitioning), 'signature', shunt.signature(relation), 'guards', shunt.guard_count(relation),
            'needs', (SELECT coalesce(jsonb_agg(DISTINCT need), '[]') FROM jsonb_array_elements(parts) p, jsonb_array_elements(p -> 'needs') need
                      WHERE p ->> 'kind' = 'column') || coalesce(parents, '[]') || shunt.needs('pg_class', relation, -1),
            'sequences', (SELECT jsonb_agg(shunt.object_id('pg_class', s.oid)) FROM pg_depend d JOIN pg_class s ON s.oid = d.objid AND s.relkind = 'S'
                          WHERE (d.classid, d.refclassid, d.refobjid) = ('pg_class'::regclass, 'pg_class'::regclass, relation)),
            'stored', (SELECT jsonb_agg(attname ORDER BY attnum) FROM pg_attribute
                       WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attgenerated = ''))
        WHEN 'view' THEN (SELECT jsonb_build_object(
            'create', format('CREATE OR REPLACE VIEW %s%s AS %s', relation, options, rtrim(query, ';')),
            'shape', concat(options, query), 'signature', shunt.signature(relation),
            'needs', shunt.needs('pg_rewrite', w.oid), 'copied', obj_description(relation, 'pg_class') = 'Copied by pgshunt',
            'updatable', pg_relation_is_updatable(relation, false) <> 0,
            'guards', (SELECT count(*) FROM pg_depend WHERE (classid, objid, refobjid) = ('pg_rewrite'::regclass, w.oid, 'shunt.guard'::regproc)),
            'standIn', (SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', relation, string_agg(format('NULL::%s%s AS %I',
                                      format_type(atttypid, atttypmod), shunt.collate_sql(attcollation, atttypid), attname), ', ' ORDER BY attnum))
                        FROM pg_attribute WHERE attrelid = relation))
            FROM pg_rewrite w, pg_get_viewdef(relation) query WHERE w.ev_class = relation AND w.rulename = '_RETURN')
        ELSE '{}' END;
END
$$;

CREATE OR REPLACE FUNCTION shunt.describe_function(p pg_proc) RETURNS jsonb
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
SELECT jsonb_build_object(
    'form', CASE p.prokind WHEN 'a' THEN 'aggregate' WHEN 'p' THEN 'procedure' ELSE 'function' END,
    'owner', pg_get_userbyid(p.proowner), 'target', target,
    'create', CASE WHEN p.prokind <> 'a' THEN pg_get_functiondef(p.oid) END, 'shape', shunt.identity('pg_proc', p.oid),
    'needs', shunt.needs('pg_proc', p.oid), 'copied', obj_description(p.oid, 'pg_proc') = 'Copied by pgshunt',
    'parts', (SELECT jsonb_agg(shunt.part_document(g, NULL)) FROM shunt.grant_parts(coalesce(p.proacl, acldefault('f', p.proowner)), target) g),
    'language', (SELECT lanname FROM pg_language WHERE oid = p.prolang), 'source', p.prosrc,
    'path', (SELECT option_value FROM pg_options_to_table(p.proconfig) WHERE option_name = 'search_path'),
    'trigger', p.prorettype = 'trigger'::regtype, 'definer', p.prosecdef, 'portable', p.provolatile = 'i' AND p.proparallel = 's')
FROM concat('ROUTINE ', p.oid::regprocedure) target
$$;

-- A schema's rights, with the database's owner in the place of pg_database_owner, which is another role in each database.
CREATE OR REPLACE FUNCTION shunt.schema_rights(n pg_namespace) RETURNS aclitem[]
LANGUAGE sql STABLE
RETURN (SELECT array_agg(makeaclitem(CASE a.grantee WHEN to_regrole('pg_database_owner') THEN d.datdba ELSE a.grantee END,
                                     a.grantor, a.privilege_type, a.is_grantable))
        FROM aclexplode(coalesce(n.nspacl, acldefault('n', n.nspowner))) a JOIN pg_database d ON d.datname = current_database());

-- A definition.Object, or NULL if the database lacks it. Its plans must hold while one transaction makes the catalogs large.
CREATE OR REPLACE FUNCTION shunt.describe(id jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET enable_seqscan = off
AS $$
DECLARE
    n pg_namespace := (SELECT s FROM pg_namespace s WHERE nspname = id ->> 'schema');
    object_name name := id ->> 'name';
BEGIN
    CASE id ->> 'kind'
    WHEN 'relation' THEN
        RETURN shunt.describe_relation(shunt.find_relation(n.nspname, object_name));
    WHEN 'function' THEN
        RETURN (SELECT shunt.describe_function(p) FROM pg_proc p
                WHERE (pronamespace, proname, oidvectortypes(proargtypes)) = (n.oid, object_name, id ->> 'args'));
    WHEN 'type' THEN
        RETURN (SELECT jsonb_build_object('form', 'type', 'owner', pg_get_userbyid(t.typowner), 'target', 'TYPE ' || t.oid::regtype::text,
                    'create', shunt.type_sql(t.oid), 'shape', shunt.type_sql(t.oid),
                    'parts', (SELECT jsonb_agg(shunt.part_document(p, NULL) ORDER BY p.rank) FROM shunt.type_parts(t) p),
                    'needs', shunt.needs('pg_type', t.oid) || shunt.needs('pg_class', t.typrelid) || (
                        SELECT coalesce(jsonb_agg(need), '[]') FROM pg_constraint k, jsonb_array_elements(shunt.needs('pg_constraint', k.oid)) need
                        WHERE k.contypid = t.oid))
                FROM pg_type t WHERE (typnamespace, typname) = (n.oid, object_name));
    WHEN 'collation' THEN
        RETURN (SELECT jsonb_build_object('form', 'collation', 'owner', pg_get_userbyid(collowner), 'target', 'COLLATION ' || oid::regcollation::text,
                                          'create', shunt.collation_sql(oid), 'shape', shunt.collation_sql(oid))
                FROM pg_collation WHERE (collnamespace, collname) = (n.oid, object_name) LIMIT 1);
    WHEN 'extension' THEN
        RETURN (SELECT jsonb_build_object('form', 'extension', 'shape', extnamespace::regnamespace::text,
                    'create', format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %I CASCADE', extname, s.nspname),
                    'needs', CASE WHEN shunt.is_user_schema(s.nspname) THEN jsonb_build_array(jsonb_build_object('kind', 'schema', 'schema', s.nspname)) END)
                FROM pg_extension JOIN pg_namespace s ON s.oid = extnamespace WHERE extname = object_name);
    WHEN 'schema' THEN
        RETURN (SELECT jsonb_build_object('form', 'schema', 'owner', pg_get_userbyid(n.nspowner), 'target', target, 'create', 'CREATE ' || target,
                    'parts', (SELECT jsonb_agg(shunt.part_document(g, NULL))
                              FROM shunt.grant_parts(shunt.schema_rights(n), target) g))
                FROM format('SCHEMA %I', coalesce(n.nspname, '')) target WHERE n.oid IS NOT NULL);
    END CASE;
END
$$;
SELECT shunt.make_portable('shunt.describe(jsonb)');

-- The ids of all that a name may mean: the objects of a kind in the schemas of path, or in any if path is empty.
-- The name '*' stands for all those that belong to no extension.
CREATE OR REPLACE FUNCTION shunt.find_objects(kind text, path text, object_name text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    schemas oid[] := ARRAY(SELECT oid FROM pg_namespace WHERE shunt.is_user_schema(nspname)
                           AND (path = '' OR nspname = ANY (ARRAY(SELECT s.schema_name::name FROM shunt.path_schemas(path) s))));
    wanted name := nullif(object_name, '*');
BEGIN
    RETURN (
        SELECT jsonb_agg(DISTINCT id)
        FROM (SELECT 'pg_class'::regclass, oid FROM pg_class
              WHERE kind = 'relation' AND relname = wanted AND relnamespace = ANY (schemas)
              UNION ALL SELECT 'pg_proc'::regclass, oid FROM pg_proc
              WHERE kind = 'function' AND proname = wanted AND pronamespace = ANY (schemas)
              UNION ALL SELECT classid, objid FROM pg_depend -- no index of those catalogs begins with the schema
              WHERE wanted IS NULL AND refclassid = 'pg_namespace'::regclass AND refobjid = ANY (schemas)
                AND classid = CASE kind WHEN 'relation' THEN 'pg_class'::regclass WHEN 'function' THEN 'pg_proc'::regclass END
              UNION ALL SELECT 'pg_type'::regclass, oid FROM pg_type
              WHERE kind = 'type' AND typname = wanted AND typnamespace = ANY (schemas)) o (catalog, oid),
             shunt.object_id(o.catalog, o.oid) id
        WHERE id IS NOT NULL AND (wanted IS NOT NULL OR id ->> 'kind' <> 'extension'));
END
$$;
