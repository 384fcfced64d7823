-- SET CONSTRAINTS by name, where only some databases have the constraint. Lists of mapping.Name travel as UTF-8 bytes.

-- At home: gives each name without a schema the first on the path that has such a constraint.
CREATE OR REPLACE FUNCTION shunt.resolve_constraints(names bytea, path name[]) RETURNS bytea
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT convert_to(json_agg(json_build_object('object', asked.object, 'schema', coalesce(nullif(asked.schema, ''), (
        SELECT n.nspname FROM pg_constraint c JOIN pg_namespace n ON n.oid = c.connamespace
        WHERE c.conname = asked.object AND n.nspname = ANY (path) ORDER BY array_position(path, n.nspname) LIMIT 1))))::text, 'UTF8')
    FROM json_to_recordset(convert_from(names, 'UTF8')::json) asked (schema name, object name);
END;

CREATE OR REPLACE FUNCTION shunt.set_constraints(names bytea, deferred boolean) RETURNS void
LANGUAGE plpgsql -- no SET clause, since the triggers that this fires must see the caller's search_path
AS $$
DECLARE
    present text := (
        SELECT pg_catalog.string_agg(DISTINCT pg_catalog.format('%I.%I', n.nspname, c.conname), ', ')
        FROM pg_catalog.json_to_recordset(pg_catalog.convert_from(names, 'UTF8')::json) asked (schema name, object name)
        JOIN pg_catalog.pg_namespace n ON n.nspname = asked.schema
        JOIN pg_catalog.pg_constraint c ON c.connamespace = n.oid AND c.conname = asked.object);
BEGIN
    IF present IS NOT NULL THEN
        EXECUTE 'SET CONSTRAINTS ' || present || CASE WHEN deferred THEN ' DEFERRED' ELSE ' IMMEDIATE' END;
    END IF;
END
$$;
