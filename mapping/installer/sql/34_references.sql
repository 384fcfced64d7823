-- The columns whose values are, or hold, OIDs that stand for names.
CREATE OR REPLACE FUNCTION shunt.catalog_references() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
WITH RECURSIVE holding (type) AS (
    SELECT unnest('{aclitem,regclass,regcollation,regnamespace,regoper,regoperator,regproc,regprocedure,regrole,regtype}'::regtype[])::oid
    UNION
    SELECT e.type FROM holding h, LATERAL (
        SELECT typarray FROM pg_type WHERE oid = h.type AND typarray <> 0
        UNION ALL SELECT oid FROM domains WHERE typbasetype = h.type
        UNION ALL SELECT (SELECT reltype FROM pg_class WHERE oid = attrelid) FROM columns WHERE atttypid = h.type) e (type)
    WHERE e.type <> 0
), domains AS MATERIALIZED (
    SELECT oid, typbasetype FROM pg_type WHERE oid >= 16384 AND typtype = 'd'
), columns AS MATERIALIZED ( -- without those of the commonest types, so that few are read again for each type
    SELECT attrelid, attname, atttypid FROM pg_attribute
    WHERE attnum > 0 AND attrelid >= 16384
      AND atttypid <> ALL ('{int2,int4,int8,numeric,float8,bool,text,varchar,bpchar,uuid,date,timestamp,timestamptz,jsonb,bytea}'::regtype[]::oid[]))
SELECT jsonb_agg(jsonb_build_object('table', shunt.name_of(attrelid), 'column', attname, 'type', atttypid::regtype))
FROM columns WHERE atttypid IN (TABLE holding)
$$;
