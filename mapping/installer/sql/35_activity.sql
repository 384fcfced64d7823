-- What a router is doing. Home has only the columns: a router puts its own rows in a view's place.

CREATE OR REPLACE FUNCTION shunt.router_rows(view_name text) RETURNS json
LANGUAGE plpgsql STABLE SET search_path = pg_catalog AS $$
BEGIN
    RAISE 'the rows of shunt.% are in a router, not in a database', view_name USING ERRCODE = 'object_not_in_prerequisite_state',
        HINT = 'Connect to the router, and name the view in the statement itself, not in a function or another view.';
END $$;

CREATE OR REPLACE VIEW shunt.clients AS
SELECT * FROM pg_catalog.json_to_recordset(shunt.router_rows('clients')) AS r (
    pid integer, role name, application_name text, client_addr inet, client_port integer, tls boolean,
    connected_at timestamptz, state text, statement text, statement_start timestamptz);

CREATE OR REPLACE VIEW shunt.pools AS
SELECT * FROM pg_catalog.json_to_recordset(shunt.router_rows('pools')) AS r (
    database text, role name, size integer, in_use integer, idle integer, waiting integer);

CREATE OR REPLACE VIEW shunt.statements AS
SELECT * FROM pg_catalog.json_to_recordset(shunt.router_rows('statements')) AS r (
    statement_id bigint, role name, statement text, plan text, calls bigint, errors bigint,
    total_ms double precision, mean_ms double precision, max_ms double precision, rows bigint,
    gathered_rows bigint, gathered_bytes bigint, gathered_tables text[], counted_since timestamptz, last_run timestamptz);

GRANT SELECT ON shunt.clients, shunt.pools, shunt.statements TO PUBLIC;

-- The roles whose activity the current user may see, by pg_stat_activity's rule. It is null if that is all of them.
CREATE OR REPLACE FUNCTION shunt.observed_roles() RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT convert_to(CASE WHEN pg_has_role('pg_read_all_stats', 'USAGE') THEN 'null'
                           ELSE (SELECT json_object_agg(rolname, true) FROM pg_roles WHERE pg_has_role(oid, 'USAGE'))::text END, 'UTF8')
$$;
