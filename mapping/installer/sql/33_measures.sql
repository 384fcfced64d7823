-- Sizes and sequence positions, for the relations of which home has only a twin.
--
-- The router has the targets measure them, and calls the functions at the end of this file in place of PostgreSQL's own.
-- Their first argument holds the measures by home's OIDs, and null for a relation that is out of reach.

-- What a table or sequence is stored in, under labels that are the same in every database.
CREATE OR REPLACE FUNCTION shunt.storage_of(owner pg_catalog.pg_class) RETURNS TABLE (label text, relation oid)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'itself', owner.oid
    UNION ALL SELECT 'index ' || c.relname, c.oid FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid WHERE i.indrelid = owner.oid
    UNION ALL SELECT 'toast', owner.reltoastrelid WHERE owner.reltoastrelid <> 0
    UNION ALL SELECT 'toast index', indexrelid FROM pg_index WHERE indrelid = owner.reltoastrelid;
END;

-- The users' tables or sequences, with their storage. If some relations are given, only those that they belong to.
CREATE OR REPLACE FUNCTION shunt.storage(kinds "char"[], relations regclass[]) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
SELECT convert_to(coalesce(json_agg(json_build_object(
           'name', json_build_object('schema', n.nspname, 'object', c.relname),
           'storage', (SELECT json_object_agg(label, relation::bigint) FROM shunt.storage_of(c)))), '[]')::text, 'UTF8')
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
     (SELECT relations::oid[] || ARRAY(SELECT indrelid FROM pg_index WHERE indexrelid = ANY (relations))) wanted (oids)
WHERE c.relkind = ANY (kinds) AND shunt.is_user_schema(n.nspname)
  AND (relations IS NULL OR ARRAY[c.oid, c.reltoastrelid] && wanted.oids)
$$;

CREATE OR REPLACE FUNCTION shunt.position_of(sequence pg_catalog.pg_class) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last bigint;
    called boolean;
BEGIN
    IF has_sequence_privilege(sequence.oid, 'SELECT') AND has_schema_privilege(sequence.relnamespace, 'USAGE') THEN
        EXECUTE format('SELECT last_value, is_called FROM %s', sequence.oid::regclass) INTO last, called;
    ELSIF has_sequence_privilege(sequence.oid, 'SELECT, USAGE') THEN
        last := pg_sequence_last_value(sequence.oid);
    END IF;
    RETURN jsonb_strip_nulls(jsonb_build_object(CASE WHEN NOT called THEN 'next' ELSE 'last' END, last));
END
$$;

-- On a target: the measures of some of what shunt.storage gave at home.
CREATE OR REPLACE FUNCTION shunt.measure(owners bytea) RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
SELECT convert_to(coalesce(jsonb_object_agg(o.storage ->> s.label, CASE WHEN c.relkind = 'S' THEN shunt.position_of(c) ELSE '{}' END || jsonb_build_object(
           'main', pg_relation_size(s.relation), 'fsm', pg_relation_size(s.relation, 'fsm'),
           'vm', pg_relation_size(s.relation, 'vm'), 'init', pg_relation_size(s.relation, 'init'),
           'table', pg_table_size(s.relation), 'indexes', pg_indexes_size(s.relation),
           'database', CASE WHEN s.relation = c.oid THEN pg_total_relation_size(c.oid) END)), '{}')::text, 'UTF8')
FROM jsonb_to_recordset(convert_from(owners, 'UTF8')::jsonb) o (name jsonb, storage jsonb)
JOIN pg_class c ON c.oid = shunt.find_relation(o.name ->> 'schema', o.name ->> 'object'), shunt.storage_of(c) s
WHERE o.storage ? s.label
$$;

-- One measure of a relation. PostgreSQL's own answer is given too, so that its errors and its NULLs stay.
CREATE OR REPLACE FUNCTION shunt.measured(measures jsonb, relation oid, measure text, at_home bigint) RETURNS bigint
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    its jsonb := measures -> relation::text;
BEGIN
    IF its IS NULL OR at_home IS NULL THEN
        RETURN at_home;
    ELSIF its = 'null' THEN
        PERFORM shunt.fail('08001', format('%s is on a target that is out of reach', relation::regclass),
            'A SELECT from it, or from its table, says why.');
    END IF;
    RETURN its -> measure;
END
$$;

CREATE OR REPLACE FUNCTION shunt.pg_relation_size(measures jsonb, relation regclass, fork text DEFAULT 'main') RETURNS bigint
LANGUAGE sql STABLE
RETURN shunt.measured(measures, relation, fork, pg_relation_size(relation, fork));

CREATE OR REPLACE FUNCTION shunt.pg_table_size(measures jsonb, relation regclass) RETURNS bigint
LANGUAGE sql STABLE
RETURN shunt.measured(measures, relation, 'table', pg_table_size(relation));

CREATE OR REPLACE FUNCTION shunt.pg_indexes_size(measures jsonb, relation regclass) RETURNS bigint
LANGUAGE sql STABLE
RETURN shunt.measured(measures, relation, 'indexes', pg_indexes_size(relation));

CREATE OR REPLACE FUNCTION shunt.pg_total_relation_size(measures jsonb, relation regclass) RETURNS bigint
LANGUAGE sql STABLE
RETURN shunt.pg_table_size(measures, relation) + shunt.pg_indexes_size(measures, relation);

CREATE OR REPLACE FUNCTION shunt.placed_size(measures jsonb) RETURNS bigint
LANGUAGE sql STABLE
RETURN (SELECT coalesce(sum(shunt.measured(measures, relation::oid, 'database', 0)), 0) FROM jsonb_object_keys(measures) relation);

CREATE OR REPLACE FUNCTION shunt.pg_database_size(measures jsonb, database name) RETURNS bigint
LANGUAGE sql STABLE
RETURN pg_database_size(database) + CASE database WHEN current_database() THEN shunt.placed_size(measures) ELSE 0 END;

CREATE OR REPLACE FUNCTION shunt.pg_database_size(measures jsonb, database oid) RETURNS bigint
LANGUAGE sql STABLE
RETURN coalesce(shunt.pg_database_size(measures, (SELECT datname FROM pg_database WHERE oid = database)), pg_database_size(database));

CREATE OR REPLACE FUNCTION shunt.pg_sequence_last_value(measures jsonb, sequence regclass) RETURNS bigint
LANGUAGE sql STABLE
RETURN shunt.measured(measures, sequence, 'last', pg_sequence_last_value(sequence));

-- PostgreSQL has this one from version 18 on, where pg_dump reads all positions by it.
CREATE OR REPLACE FUNCTION shunt.pg_get_sequence_data(measures jsonb, sequence_oid regclass, OUT last_value bigint, OUT is_called boolean)
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT * INTO last_value, is_called FROM pg_get_sequence_data(sequence_oid);
    IF last_value IS NOT NULL AND measures ? sequence_oid::oid::text THEN
        is_called := shunt.measured(measures, sequence_oid, 'last', 0) IS NOT NULL;
        last_value := shunt.measured(measures, sequence_oid, CASE WHEN is_called THEN 'last' ELSE 'next' END, 0);
    END IF;
END
$$;
