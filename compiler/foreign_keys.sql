-- The foreign keys that a write sets off: a foreignKeyEffects. The arguments are its table's OID, whether it deletes, and the columns that it updates.
WITH RECURSIVE fired AS (
    SELECT k.conname, k.conrelid, k.conkey, k.confdelsetcols, deletes, CASE WHEN deletes THEN k.confdeltype ELSE k.confupdtype END AS action
    FROM pg_catalog.pg_constraint k, (VALUES (true), (false)) event (deletes)
    WHERE k.contype = 'f' AND k.confrelid = '%[1]d' AND CASE WHEN deletes THEN %[2]t ELSE k.confkey && ARRAY(
        SELECT attnum FROM pg_catalog.pg_attribute WHERE attrelid = k.confrelid AND attname = ANY (ARRAY[%[3]s]::name[])) END
    UNION
    SELECT k.conname, k.conrelid, k.conkey, k.confdelsetcols, event.deletes, CASE WHEN event.deletes THEN k.confdeltype ELSE k.confupdtype END
    FROM fired f JOIN pg_catalog.pg_constraint k ON k.contype = 'f' AND k.confrelid = f.conrelid,
         LATERAL (SELECT f.deletes AND f.action = 'c') event (deletes)
    WHERE f.action IN ('c', 'n', 'd') AND (event.deletes OR k.confkey && f.conkey)
), clock (words) AS (
    VALUES ('[[:<:]](now|current_(date|time|timestamp)|localtime(stamp)?|(transaction|statement)_timestamp)[[:>:]]')
)
SELECT convert_to(json_build_object(
    'fired', (SELECT json_agg(json_build_object(
        'name', f.conname, 'child', f.conrelid::bigint, 'acts', f.action IN ('c', 'n', 'd'),
        'childName', (SELECT json_build_object('schema', n.nspname, 'object', c.relname)
                      FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = f.conrelid),
        'varyingDefault', (
            SELECT min(a.attname::text)
            FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
            LEFT JOIN pg_catalog.pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum),
                 clock, LATERAL (SELECT coalesce(d.adbin, t.typdefaultbin)) expression (tree)
            WHERE f.action = 'd' AND a.attrelid = f.conrelid AND a.attnum = ANY (coalesce(CASE WHEN f.deletes THEN f.confdelsetcols END, f.conkey))
              AND (pg_get_expr(tree, a.attrelid) ~* words OR EXISTS (
                  SELECT FROM regexp_matches(tree::text, 'funcid ([0-9]+)', 'g') m JOIN pg_catalog.pg_proc p ON p.oid = m[1]::oid
                  WHERE p.provolatile = 'v' OR p.provolatile = 's' AND shunt.reached_code('pg_catalog.pg_proc', p.oid) ~* words)))))
        FROM fired f),
    'parents', (SELECT json_object_agg(conname, confrelid::bigint) FROM pg_catalog.pg_constraint WHERE contype = 'f' AND conrelid = '%[1]d')
)::text, 'UTF8')
