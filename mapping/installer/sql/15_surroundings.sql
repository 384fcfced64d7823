-- Keeps the cost of DDL on a few tables from growing with the number of others.

CREATE OR REPLACE FUNCTION shunt.is_placed(relation oid) RETURNS boolean
LANGUAGE sql STABLE SECURITY DEFINER
RETURN EXISTS (
    SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN shunt.placement p ON (p.schema_name, p.object_name) = (n.nspname::text COLLATE "default", c.relname::text COLLATE "default")
    WHERE c.oid = relation AND p.holders @> '[{"state": "current"}]' AND p.kind <> 'function');

-- The relations that a statement can change, or make read otherwise, if it acts on those in a ddl.Question:
-- they, their families, their sequences and all that depends on any of these. It is NULL if an event trigger could change any.
-- It runs under the caller's search path.
CREATE OR REPLACE FUNCTION shunt.surroundings(question jsonb) RETURNS oid[]
LANGUAGE sql STABLE STRICT SET jit = off SET enable_seqscan = off
BEGIN ATOMIC
    WITH RECURSIVE around (oid) AS (
        SELECT to_regclass(name)::oid FROM jsonb_array_elements_text(question -> 'names') name
        UNION
        SELECT shunt.find_relation(coalesce(nullif(question ->> 'schema', ''), current_schema()), question ->> 'creates')::oid
        UNION
        SELECT next.oid FROM around a, LATERAL (
            SELECT CASE d.classid
                WHEN 'pg_class'::regclass THEN d.objid
                WHEN 'pg_attrdef'::regclass THEN (SELECT adrelid FROM pg_attrdef WHERE oid = d.objid)
                WHEN 'pg_constraint'::regclass THEN (SELECT conrelid FROM pg_constraint WHERE oid = d.objid)
                WHEN 'pg_policy'::regclass THEN (SELECT polrelid FROM pg_policy WHERE oid = d.objid)
                WHEN 'pg_rewrite'::regclass THEN (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid)
                WHEN 'pg_trigger'::regclass THEN (SELECT tgrelid FROM pg_trigger WHERE oid = d.objid) END
            FROM (SELECT 'pg_class'::regclass::oid, a.oid
                  UNION ALL SELECT t.tableoid, unnest(ARRAY[t.oid, t.typarray]) FROM pg_class c JOIN pg_type t ON t.oid = c.reltype WHERE c.oid = a.oid
                 ) used (refclassid, refobjid) JOIN pg_depend d USING (refclassid, refobjid)
            UNION ALL -- a table's parent, or the table of an index or a sequence
            SELECT refobjid FROM pg_depend WHERE (classid, objid, refclassid) = ('pg_class'::regclass, a.oid, 'pg_class'::regclass)
            UNION ALL
            SELECT indrelid FROM pg_index WHERE indexrelid = a.oid) next (oid)
        WHERE next.oid <> 0)
    SELECT ARRAY(SELECT oid FROM around WHERE oid IS NOT NULL) WHERE NOT EXISTS (SELECT FROM pg_event_trigger WHERE evtenabled <> 'D');
END;

-- Of some relations, the placed ones whose definitions no longer read as recorded, as after a rename of something that they name.
DROP FUNCTION IF EXISTS shunt.reworded();
CREATE OR REPLACE FUNCTION shunt.reworded(relations oid[]) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
SELECT jsonb_agg(c.oid::bigint)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN shunt.placement p ON (p.schema_name, p.object_name) = (n.nspname::text COLLATE "default", c.relname::text COLLATE "default")
WHERE c.oid = ANY (relations) AND CASE WHEN p.holders @> '[{"state": "current"}]' THEN p.signature <> shunt.signature(c.oid) END
$$;
