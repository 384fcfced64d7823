-- On a target: the empty tables that moves have left to stop routers that are out of date, here called husks.

-- Those that the caller owns. tokens holds the ones that the layout knows.
CREATE OR REPLACE FUNCTION shunt.husks(router text, tokens jsonb) RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
SELECT jsonb_agg(shunt.name_of(c.oid) ORDER BY c.oid) FROM shunt.held h JOIN pg_class c ON c.oid = h.relation
WHERE h.router_id = router AND h.staged_by IS NOT NULL AND NOT tokens ? h.token AND pg_has_role(shunt.caller(), c.relowner, 'USAGE')
$$;

-- Leaves one that somebody has given rows or a dependent.
CREATE OR REPLACE FUNCTION shunt.drop_husk(husk regclass) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET row_security = off
AS $$
DECLARE
    has_rows boolean;
BEGIN
    EXECUTE format('LOCK %s', husk);
    EXECUTE format('SELECT EXISTS (SELECT FROM %s)', husk) INTO has_rows;
    IF NOT has_rows THEN
        EXECUTE format('DROP TABLE %s', husk);
    END IF;
EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN
END
$$;
