-- Lets a router keep what shunt.look_up has answered, and still see at once a change that it was not told of.

-- For each catalog.Key, a line that changes with the catalog rows that its name stands for.
-- It is empty if the answer is not to be kept, as a view's is not, which rests on other relations.
CREATE OR REPLACE FUNCTION shunt.stamps(keys bytea, path name[]) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    key record;
    found_rows numeric;
    circumstances text := md5(path::text || current_user);
    stamps text := '';
BEGIN
    FOR key IN SELECT * FROM json_to_recordset(convert_from(keys, 'UTF8')::json) AS (kind text, schema name, name name) LOOP
        CASE key.kind
        WHEN 'relation' THEN
            SELECT CASE WHEN c.relkind IN ('r', 'p') THEN (
                SELECT sum(hashtextextended(concat(xmin, ctid), c.oid::bigint)) FROM (
                    SELECT c.xmin, c.ctid
                    UNION ALL SELECT xmin, ctid FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
                    UNION ALL SELECT xmin, ctid FROM pg_attrdef WHERE adrelid = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_constraint WHERE conrelid = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_index WHERE indrelid = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_trigger WHERE tgrelid = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_policy WHERE polrelid = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_rewrite WHERE ev_class = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_inherits WHERE inhrelid = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_inherits WHERE inhparent = c.oid
                    UNION ALL SELECT xmin, ctid FROM pg_statistic_ext WHERE stxrelid = c.oid) versions) END
            INTO found_rows
            FROM unnest(CASE key.schema WHEN '' THEN path ELSE ARRAY[key.schema] END) s (name), LATERAL (
                SELECT oid, relkind, xmin, ctid FROM pg_class
                WHERE relname = key.name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = s.name) LIMIT 1) c
            LIMIT 1;
        WHEN 'function' THEN
            SELECT sum(hashtextextended(concat(xmin, ctid), 0)) INTO found_rows FROM pg_proc WHERE proname = key.name AND oid::bigint >= 16384;
        WHEN 'operator' THEN
            SELECT sum(hashtextextended(concat(xmin, ctid), 0)) INTO found_rows FROM pg_operator WHERE oprname = key.name AND oid >= 16384;
        WHEN 'type' THEN
            SELECT sum(hashtextextended(concat(xmin, ctid), 0)) INTO found_rows FROM pg_type WHERE typname = key.name AND oid::bigint >= 16384;
        ELSE
            found_rows := NULL;
        END CASE;
        stamps := stamps || CASE WHEN found_rows IS NOT NULL THEN circumstances || found_rows
                                 WHEN key.kind IN ('function', 'operator', 'type') THEN 'built in' ELSE '' END || E'\n';
    END LOOP;
    RETURN convert_to(stamps, 'UTF8');
END
$$;
