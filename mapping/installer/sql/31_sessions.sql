-- What the router calls on a client's own connection, so that the session's state outlasts that connection.

-- The code that may run when a function is called or a relation is written, as far as it may concern the session.
-- A body is taken to use every function and relation that one of its words names.
CREATE OR REPLACE FUNCTION shunt.reached_code(start_catalog regclass, start oid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    functions oid[] := CASE start_catalog WHEN 'pg_proc'::regclass THEN ARRAY[start] ELSE '{}' END;
    relations oid[] := CASE start_catalog WHEN 'pg_class'::regclass THEN ARRAY[start] ELSE '{}' END;
    functions_read integer := 0;
    relations_read integer := 0;
    next oid;
    body text;
    words name[];
    code text;
BEGIN
    LOOP
        IF relations_read < cardinality(relations) THEN
            relations_read := relations_read + 1;
            next := relations[relations_read];
            functions := functions || ARRAY(SELECT tgfoid FROM pg_trigger WHERE tgrelid = next AND NOT tgisinternal AND tgfoid <> ALL (functions));
            relations := relations || ARRAY(
                SELECT inhrelid FROM pg_inherits WHERE inhparent = next
                UNION SELECT k.conrelid FROM pg_trigger t JOIN pg_constraint k ON k.oid = t.tgconstraint
                      WHERE t.tgrelid = next AND k.confrelid = next AND concat(k.confupdtype, k.confdeltype) ~ '[cnd]'
                EXCEPT SELECT unnest(relations));
            SELECT string_agg(pg_get_ruledef(oid), ';') INTO body FROM pg_rewrite WHERE ev_class = next;
        ELSIF functions_read < cardinality(functions) THEN
            functions_read := functions_read + 1;
            SELECT CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(oid) END INTO body
            FROM pg_proc WHERE oid = functions[functions_read] AND pronamespace <> 'shunt'::regnamespace;
        ELSE
            RETURN code;
        END IF;
        CONTINUE WHEN body IS NULL;
        code := concat(code, ';', body);
        words := ARRAY(SELECT DISTINCT coalesce(w[1], lower(w[2])) FROM regexp_matches(body, '"([\w$ ]+)"|([\w$]+)', 'g') w);
        functions := functions || ARRAY(SELECT oid FROM pg_proc WHERE proname = ANY (words) AND oid::bigint >= 16384 AND oid <> ALL (functions));
        relations := relations || ARRAY(SELECT oid FROM pg_class WHERE relname = ANY (words) AND oid::bigint >= 16384 AND oid <> ALL (relations)
                                                                   AND (relhastriggers OR relhasrules OR relhassubclass));
    END LOOP;
END
$$;

-- What currval gives here, by each sequence's OID, and what lastval does, by "last", over what the session knew before.
-- It reads the sequences with some names, or else all, unless there are too many to lock.
CREATE OR REPLACE FUNCTION shunt.sequence_values(known bytea, names bytea) RETURNS bytea
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '20ms' AS $$
DECLARE
    result jsonb := coalesce(convert_from(known, 'UTF8')::jsonb, '{}');
    sequences oid[];
    sequence oid;
BEGIN
    IF names IS NULL THEN
        sequences := ARRAY(SELECT seqrelid FROM pg_sequence WHERE has_sequence_privilege(seqrelid, 'USAGE, SELECT') LIMIT 1001);
    ELSE
        sequences := ARRAY(SELECT oid FROM pg_class
                           WHERE relname = ANY (ARRAY(SELECT json_array_elements_text(convert_from(names, 'UTF8')::json)::name)) AND relkind = 'S');
    END IF;
    IF cardinality(sequences) > 1000 THEN
        sequences := '{}';
        result := jsonb_build_object('last', result -> 'last');
    END IF;
    FOREACH sequence IN ARRAY sequences || 0::oid LOOP
        BEGIN
            result := result || CASE sequence WHEN 0 THEN jsonb_build_object('last', lastval()) ELSE jsonb_build_object(sequence, currval(sequence)) END;
        EXCEPTION
            WHEN object_not_in_prerequisite_state THEN
            WHEN OTHERS THEN
                result := result || jsonb_build_object(coalesce(nullif(sequence, 0)::text, 'last'), NULL);
        END;
    END LOOP;
    RETURN convert_to(nullif(result, '{}')::text, 'UTF8');
END
$$;

-- currval and lastval for a session that has drawn on other connections too. What this one has is the newer.
CREATE OR REPLACE FUNCTION shunt.currval(sequence regclass, known jsonb) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN currval(sequence);
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    IF known ->> sequence::oid::text IS NULL THEN
        RAISE;
    END IF;
    RETURN known ->> sequence::oid::text;
END
$$;

-- Stands for a call whose value the router has read in another database, and keeps its column's name.
CREATE OR REPLACE FUNCTION shunt.currval(elsewhere bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN elsewhere;

CREATE OR REPLACE FUNCTION shunt.lastval(elsewhere bigint, known jsonb) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(elsewhere, lastval());
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    IF known ->> 'last' IS NULL THEN
        RAISE;
    END IF;
    RETURN known ->> 'last';
END
$$;

-- The session's settings, and what else it holds that cannot follow it to another connection.
-- It has no SET clause, which would hide the caller's search_path. Custom settings can be read only by name.
CREATE OR REPLACE FUNCTION shunt.session_state(custom bytea) RETURNS bytea
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH listed (name, value, source) AS (
        SELECT lower(name), CASE WHEN vartype = 'real' THEN current_setting(name) ELSE setting END, source FROM pg_settings
        WHERE (context = 'user' AND source IN ('global', 'database', 'user', 'database user')
               OR context IN ('user', 'superuser') AND source IN ('client', 'session')
               OR name IN ('array_nulls', 'bytea_output', 'client_encoding', 'client_min_messages', 'DateStyle',
                           'default_text_search_config', 'default_transaction_isolation', 'extra_float_digits',
                           'IntervalStyle', 'lc_monetary', 'lc_numeric', 'lc_time', 'row_security', 'search_path',
                           'standard_conforming_strings', 'TimeZone', 'transform_null_equals', 'xmlbinary', 'xmloption'))
          AND name NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable',
                           'idle_session_timeout', 'temp_buffers'))
    SELECT convert_to(json_build_object(
        'settings', (SELECT json_object_agg(name, value) FROM (
            SELECT name, value FROM listed
            UNION
            SELECT lower(name), current_setting(name, true)
            FROM (SELECT json_array_elements_text(convert_from(custom, 'UTF8')::json)
                  UNION
                  SELECT split_part(unnest(setconfig), '=', 1) FROM pg_db_role_setting
                  WHERE setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))) names (name)
            WHERE CASE WHEN strpos(name, '.') > 0 THEN pg_settings_get_flags(name) IS NULL
                                                       OR 'NO_SHOW_ALL' = ANY (pg_settings_get_flags(name)) END
            UNION
            VALUES ('role', current_setting('role')), ('session_authorization', session_user::text)
        ) settings (name, value) WHERE value IS NOT NULL),
        'defaults', (SELECT json_agg(name) FROM listed WHERE source <> 'session'),
        'channels', (SELECT json_agg(c ORDER BY c) FROM pg_listening_channels() c),
        'version', current_setting('shunt.layout_version', true),
        'passesGuards', current_setting('shunt.pass_guards', true) = 'on',
        'temporary', pg_my_temp_schema() <> 0 AND EXISTS (
            SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = pg_my_temp_schema()),
        'pinned', EXISTS (SELECT FROM pg_listening_channels())
               OR EXISTS (SELECT FROM pg_prepared_statements WHERE from_sql)
               OR EXISTS (SELECT FROM pg_cursors WHERE is_holdable)
               OR EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid())
    )::text, 'UTF8');
END;

-- The settings that policies, defaults and functions read, with spaces between. The numbers are the OIDs of current_setting.
CREATE OR REPLACE FUNCTION shunt.settings_read() RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT convert_to(coalesce(string_agg(DISTINCT name[1], ' '), ''), 'UTF8')
    FROM (SELECT pg_get_expr(tree, relation)
          FROM (SELECT polqual, polrelid FROM pg_policy UNION ALL SELECT polwithcheck, polrelid FROM pg_policy
                UNION ALL SELECT adbin, adrelid FROM pg_attrdef) e (tree, relation)
          WHERE tree::text LIKE '%:funcid 2077 %' OR tree::text LIKE '%:funcid 3294 %'
          UNION ALL
          SELECT CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(oid) END
          FROM pg_proc WHERE oid >= 16384 AND pronamespace <> 'shunt'::regnamespace) texts (code),
         regexp_matches(code, 'current_setting\s*[(]\s*''([[:alnum:]_.]+)''', 'gi') name
    WHERE code ILIKE '%current_setting%'
$$;

-- What a server's session takes from its role at login and never again: connections opened before a change would keep it.
CREATE OR REPLACE FUNCTION shunt.login_facts() RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    SELECT convert_to(concat(r.oid, r.rolsuper, ARRAY(
        SELECT setconfig::text FROM pg_db_role_setting
        WHERE setrole IN (0, r.oid) AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
        ORDER BY setrole, setdatabase)), 'UTF8')
    FROM pg_roles r WHERE r.rolname = session_user
$$;

-- At home: the targets that have a mapped function which may send notifications.
CREATE OR REPLACE FUNCTION shunt.notifying_targets() RETURNS bytea
LANGUAGE sql STABLE SET search_path = pg_catalog AS $$
    WITH mapped AS MATERIALIZED (
        SELECT m.target, p.oid
        FROM shunt.placements m
        JOIN pg_namespace n ON n.nspname = m.object_owner::name
        JOIN pg_proc p ON (p.pronamespace, p.proname) = (n.oid, m.object_name::name)
        WHERE m.kind = 'function' AND m.state = 'current')
    SELECT convert_to(coalesce(json_agg(DISTINCT target), '[]')::text, 'UTF8') FROM mapped WHERE shunt.reached_code('pg_proc', oid) ~* 'notify'
$$;

-- On a target: listens on just the channels in a JSON array.
CREATE OR REPLACE FUNCTION shunt.listen_on(channels bytea) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE concat('UNLISTEN *;', (SELECT string_agg(format('LISTEN %I;', c), '') FROM json_array_elements_text(convert_from(channels, 'UTF8')::json) c));
END
$$;
