-- What stands for the extension plproxy: a language, a foreign-data wrapper, and the functions behind them.
--
-- Those functions have a schema of their own and use nothing of shunt, so that a dump has them and restores anywhere.
-- The language is untrusted, as the real one is: a function's body chooses where the router connects, and as whom.

-- CREATE EXTENSION. If it exists, occasion says what to do: 'fail', 'notice' or 'nothing'.
CREATE OR REPLACE PROCEDURE shunt.plproxy_create(occasion text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $create$
BEGIN
    IF shunt.plproxy_language() IS NOT NULL THEN
        IF occasion = 'fail' THEN
            PERFORM shunt.fail('42710', 'extension "plproxy" already exists', 'Write CREATE EXTENSION IF NOT EXISTS.');
        ELSIF occasion = 'notice' THEN
            RAISE NOTICE duplicate_object USING MESSAGE = 'extension "plproxy" already exists, skipping';
        END IF;
        RETURN;
    ELSIF current_setting('is_superuser') <> 'on' THEN
        PERFORM shunt.fail('42501', 'permission denied to create extension "plproxy"', 'Create it as a superuser.');
    END IF;

    CREATE SCHEMA shunt_plproxy;
    GRANT USAGE ON SCHEMA shunt_plproxy TO PUBLIC;
    CREATE FUNCTION shunt_plproxy.call_handler() RETURNS language_handler LANGUAGE c AS '$libdir/plpgsql', 'plpgsql_call_handler';

    -- All that a function does at home. Through the router, EXCEPTION WHEN OTHERS must not hide it: see shunt.uncaught.
    CREATE FUNCTION shunt_plproxy.refuse() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE USING ERRCODE = CASE WHEN current_setting('shunt.layout_version', true) <> '' THEN 'P0004' ELSE '0A000' END,
        CONSTRAINT = 'shunt_plproxy',
        MESSAGE = 'a PL/Proxy function was called inside the database, where the call does not pass through the router',
        HINT = 'Call it in a statement that is sent to pgshunt, and not from PL/pgSQL, another function, a trigger or a direct connection.';
END
$$;

    CREATE FUNCTION shunt_plproxy.validate(routine oid) RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF (SELECT prosrc NOT LIKE '%shunt_plproxy.refuse(); END' FROM pg_proc WHERE oid = routine) THEN
        RAISE feature_not_supported USING MESSAGE = 'a PL/Proxy function can be created only through the router, which checks its body',
            HINT = 'Send CREATE FUNCTION to pgshunt as a statement of its own.';
    END IF;
    PERFORM set_config('shunt_plproxy.created', routine::text, true);
END
$$;

    CREATE FUNCTION shunt_plproxy.validate_options(options text[], catalog oid) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    option record;
    numbers numeric[] := '{}';
    modular boolean := false;
BEGIN
    FOR option IN SELECT lower(option_name) AS name, option_value AS value FROM pg_options_to_table(options) LOOP
        IF catalog = 'pg_user_mapping'::regclass THEN
            IF option.name NOT IN ('user', 'password') THEN
                RAISE syntax_error USING MESSAGE = format('a PL/Proxy user mapping has no option "%s"', option.name), HINT = 'It takes user and password.';
            END IF;
        ELSIF catalog = 'pg_foreign_server'::regclass AND option.name ~ '^(p|partition_)[0-9]+$' THEN
            numbers := numbers || substring(option.name FROM '[0-9]+')::numeric;
        ELSIF option.name NOT IN ('connection_lifetime', 'query_timeout', 'modular_mapping', 'statement_timeout', 'disable_binary',
                                  'keepalive_idle', 'keepalive_interval', 'keepalive_count') THEN
            RAISE internal_error USING MESSAGE = format('PL/Proxy has no option "%s"', option.name),
                HINT = 'It takes the partitions p0, p1 and so on, connection_lifetime, query_timeout and modular_mapping.';
        ELSIF option.value !~ '^[0-9]*$' THEN
            RAISE internal_error USING MESSAGE = format('PL/Proxy''s option "%s" must be an integer', option.name), HINT = 'Give digits only.';
        ELSIF option.name = 'modular_mapping' THEN
            modular := option.value ~ '[1-9]';
        END IF;
    END LOOP;
    IF catalog <> 'pg_foreign_server'::regclass THEN
        RETURN;
    ELSIF cardinality(numbers) <> (SELECT count(DISTINCT n) FROM unnest(numbers) n WHERE n < cardinality(numbers)) THEN
        RAISE syntax_error USING MESSAGE = 'a PL/Proxy cluster has a gap or a repeat in the numbers of its partitions', HINT = 'Number them from 0.';
    ELSIF cardinality(numbers) = 0 OR NOT modular AND bit_count(cardinality(numbers)::bit(32)) <> 1 THEN
        RAISE syntax_error USING MESSAGE = format('a PL/Proxy cluster cannot have %s partitions', cardinality(numbers)),
            HINT = 'Give it a power of two, or set modular_mapping.';
    END IF;
END
$$;

    CREATE LANGUAGE plproxy HANDLER shunt_plproxy.call_handler VALIDATOR shunt_plproxy.validate;
    IF NOT EXISTS (SELECT FROM pg_foreign_data_wrapper WHERE fdwname = 'plproxy') THEN
        CREATE FOREIGN DATA WRAPPER plproxy VALIDATOR shunt_plproxy.validate_options;
    END IF;
END
$create$;

-- What ALTER EXTENSION and COMMENT ON EXTENSION come to.
CREATE OR REPLACE PROCEDURE shunt.plproxy_require()
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF shunt.plproxy_language() IS NULL THEN
        PERFORM shunt.fail('42704', 'extension "plproxy" does not exist', 'Run CREATE EXTENSION plproxy.');
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.plproxy_drop(if_exists boolean, cascades boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    behavior text := CASE WHEN cascades THEN ' CASCADE' ELSE '' END;
BEGIN
    IF if_exists AND shunt.plproxy_language() IS NULL THEN
        RAISE NOTICE 'extension "plproxy" does not exist, skipping';
        RETURN;
    END IF;
    CALL shunt.plproxy_require();
    EXECUTE 'DROP LANGUAGE plproxy' || behavior;
    EXECUTE 'DROP FOREIGN DATA WRAPPER IF EXISTS plproxy' || behavior;
    EXECUTE 'DROP FUNCTION shunt_plproxy.call_handler, shunt_plproxy.refuse, shunt_plproxy.validate, shunt_plproxy.validate_options' || behavior;
    DROP SCHEMA shunt_plproxy;
END
$$;
