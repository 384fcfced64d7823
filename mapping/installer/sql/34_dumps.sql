-- What makes a dump through the router one PostgreSQL's, and keeps one made directly at home from passing for that.

-- A view's definition as its user wrote it. Only a materialized view that reads staged rows has another.
CREATE OR REPLACE FUNCTION shunt.users_definition(view oid, definition text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    query text := substring(definition FROM '^ WITH "?definition"? AS \((\n.*)\n {8}\)\n SELECT .*staged_rows"?\(\) "?staged');
    its_names text;
    views_names text;
BEGIN
    IF query IS NULL THEN
        RETURN definition;
    END IF;
    query := substr(regexp_replace(query, '(''[^'']*''|"[^"]*")|(\n) {8}', '\1\2', 'g'), 2); -- less indented, outside quotes
    -- Only the stored tree has the query's own names for its columns, which a column list or a rename overrides.
    SELECT replace(substring(ev_action::text FROM '.*:ctecolnames \((.*)\) :ctecoltypes '), '\', '') INTO its_names
    FROM pg_rewrite WHERE ev_class = view;
    SELECT CASE WHEN string_agg('"' || attname || '"', ' ' ORDER BY attnum) <> its_names
                THEN string_agg(quote_ident(attname), ', ' ORDER BY attnum) END INTO views_names
    FROM pg_attribute WHERE attrelid = view AND attnum > 0;
    RETURN coalesce(' SELECT * FROM (' || query || ') definition (' || views_names || ')', query) || ';';
END
$$;

-- The router calls these in place of PostgreSQL's own.

CREATE OR REPLACE FUNCTION shunt.pg_get_viewdef(view oid, pretty boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE
RETURN shunt.users_definition(view, pg_get_viewdef(view, pretty));

CREATE OR REPLACE FUNCTION shunt.pg_get_viewdef(view oid, width integer) RETURNS text
LANGUAGE sql STABLE
RETURN shunt.users_definition(view, pg_get_viewdef(view, width));

CREATE OR REPLACE FUNCTION shunt.pg_get_viewdef(view text, pretty boolean DEFAULT false) RETURNS text
LANGUAGE sql STABLE
RETURN shunt.users_definition(view::regclass, pg_get_viewdef(view, pretty));

CREATE OR REPLACE FUNCTION shunt.pg_export_snapshot(on_targets text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN on_targets <> '' THEN 'home=' || pg_export_snapshot() || on_targets ELSE pg_export_snapshot() END;

-- No code runs while a superuser dumps, so it is the restore that fails: its last step is to refresh shunt.restore_check.
CREATE OR REPLACE FUNCTION shunt.check_restore() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    twins text := (SELECT min(tgrelid::regclass::text) || CASE WHEN count(*) > 1 THEN format(' and %s more', count(*) - 1) ELSE '' END
                   FROM pg_trigger WHERE tgname = 'shunt_twin');
BEGIN
    IF twins IS NOT NULL AND coalesce(current_setting('shunt.layout_version', true), '') = '' THEN
        PERFORM shunt.fail('55000', format('this dump was made directly at home, and has none of the rows of %s', twins),
            'Run pg_dump through the router. To restore a whole cluster from a dump of each database, follow docs/backup.md.');
    END IF;
    RETURN true;
END
$$;

SET LOCAL shunt.layout_version = 0;
CREATE MATERIALIZED VIEW IF NOT EXISTS shunt.restore_check AS SELECT shunt.check_restore() WITH NO DATA;
REFRESH MATERIALIZED VIEW shunt.restore_check;
RESET shunt.layout_version;

-- For a home that has been restored, before any router serves it and so reaches the targets of the original.
CREATE OR REPLACE PROCEDURE shunt.restore_target(name text, conninfo text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.require_target(name);
    UPDATE shunt.target t
    SET conninfo = restore_target.conninfo, address = 'restored; shunt.alter_target fills this in'
    WHERE t.name = restore_target.name;
END
$$;
REVOKE ALL ON PROCEDURE shunt.restore_target FROM PUBLIC;
