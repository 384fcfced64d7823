-- Materialized views over placed tables, which the router fills by way of a temporary table.

CREATE OR REPLACE FUNCTION shunt.staged_rows() RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF to_regclass('pg_temp."pgshunt rows"') IS NULL THEN
        PERFORM shunt.fail('0A000', 'this materialized view reads tables whose rows are on targets',
            'Send REFRESH MATERIALIZED VIEW through the router, as a statement of its own.');
    END IF;
    RETURN QUERY EXECUTE 'TABLE pg_temp."pgshunt rows"';
END
$$;

CREATE OR REPLACE FUNCTION shunt.staged_columns() RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT convert_to(string_agg(definition, ', ' ORDER BY rank), 'UTF8')
FROM shunt.parts(to_regclass('pg_temp."pgshunt rows"')) WHERE kind = 'column'
$$;

-- What it takes to refresh a view that reads staged rows. NULL for any other relation, and for a role that may not refresh it.
CREATE OR REPLACE FUNCTION shunt.describe_materialized(view regclass) RETURNS bytea
LANGUAGE sql STABLE
AS $$
SELECT (SELECT convert_to(json_build_object(
            'definition', pg_get_viewdef(c.oid), 'owner', nullif(pg_get_userbyid(c.relowner), current_user), 'role', current_setting('role'),
            'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum))::text, 'UTF8')
        FROM pg_class c JOIN pg_rewrite w ON w.ev_class = c.oid
        JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, w.oid, 'pg_proc'::regclass)
        WHERE c.oid = view AND c.relkind = 'm' AND d.refobjid = 'shunt.staged_rows'::regproc AND pg_has_role(c.relowner, 'USAGE')
          AND pg_get_viewdef(c.oid) ~ '^ *WITH definition AS')
$$;
SELECT shunt.make_portable('shunt.describe_materialized(regclass)');
