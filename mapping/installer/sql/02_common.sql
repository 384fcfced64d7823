-- Small functions that the other files share.

CREATE OR REPLACE FUNCTION shunt.router_id() RETURNS text
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT router_id FROM shunt.installation $$;

CREATE OR REPLACE FUNCTION shunt.fail(code text, message text, hint text) RETURNS void
LANGUAGE plpgsql
AS $$ BEGIN RAISE EXCEPTION USING ERRCODE = code, MESSAGE = message, HINT = hint; END $$;

-- The session's role, which current_user hides inside a SECURITY DEFINER routine.
CREATE OR REPLACE FUNCTION shunt.caller() RETURNS name
LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('role'), 'none')::name, session_user);

-- Unlike to_regclass, this needs no privilege on the schema. A join might read every schema's relation of that name.
CREATE OR REPLACE FUNCTION shunt.find_relation(schema_name text, object_name text) RETURNS regclass
LANGUAGE sql STABLE
RETURN (SELECT oid FROM pg_class WHERE relname = object_name AND relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = schema_name));

CREATE OR REPLACE FUNCTION shunt.name_of(relation oid) RETURNS jsonb
LANGUAGE sql STABLE
RETURN (SELECT jsonb_build_object('schema', n.nspname, 'object', c.relname)
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = relation);

CREATE OR REPLACE FUNCTION shunt.column_names(relation regclass, numbers smallint[]) RETURNS name[]
LANGUAGE sql STABLE
RETURN (SELECT array_agg(attname ORDER BY array_position(numbers, attnum)) FROM pg_attribute
        WHERE attrelid = relation AND attnum = ANY (numbers));

-- A table and all that are tied to it by partitioning or inheritance.
CREATE OR REPLACE FUNCTION shunt.family(relation regclass) RETURNS TABLE (schema_name text, object_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE member (oid) AS (
        SELECT relation::oid
        UNION SELECT CASE m.oid WHEN inhrelid THEN inhparent ELSE inhrelid END FROM member m JOIN pg_inherits ON m.oid IN (inhrelid, inhparent))
    SELECT n.nspname, c.relname FROM member JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY c.oid;
END;

-- The given name first, and then the rest of its family.
CREATE OR REPLACE FUNCTION shunt.with_family(its_schema text, its_name text) RETURNS TABLE (schema_name text, object_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT its_schema, its_name
    UNION ALL SELECT * FROM shunt.family(shunt.find_relation(its_schema, its_name)) f WHERE (f.schema_name, f.object_name) <> (its_schema, its_name);
END;

CREATE OR REPLACE FUNCTION shunt.is_user_schema(schema_name text) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN schema_name NOT IN ('shunt', 'information_schema') AND NOT starts_with(schema_name, 'pg_');

-- The schemas that exist among those of a search path.
CREATE OR REPLACE FUNCTION shunt.path_schemas(path text) RETURNS TABLE (schema_name text, rank bigint)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT n.nspname, m.rank
    FROM regexp_matches(path, '(?:"[^"]*")+|[^,\s]+', 'g') WITH ORDINALITY m (element, rank)
    JOIN pg_namespace n ON n.nspname = CASE WHEN element[1] IN ('$user', '"$user"') THEN shunt.caller()
                                            WHEN element[1] <> '""' THEN (parse_ident(element[1]))[1] END;
END;

-- The advisory lock that a transaction holds from its first call on, so that changes take turns.
CREATE OR REPLACE FUNCTION shunt.turn_lock() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN x'70677368756e7401'::bigint;

-- The advisory lock that a change holds from before it has a number until it ends.
CREATE OR REPLACE FUNCTION shunt.flight_lock() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN shunt.turn_lock() + 1;

-- The settings under which definitions and values are written as text that reads back the same anywhere.
CREATE OR REPLACE FUNCTION shunt.portable_settings() RETURNS TABLE (name text, value text)
LANGUAGE sql IMMUTABLE
AS $$
VALUES ('search_path', 'pg_catalog, pg_temp'), ('DateStyle', 'ISO'), ('IntervalStyle', 'postgres'),
       ('extra_float_digits', '3'), ('bytea_output', 'hex'), ('lc_monetary', 'C'),
       ('standard_conforming_strings', 'on'), ('quote_all_identifiers', 'off')
$$;

-- Makes a function's result independent of its caller's settings.
CREATE OR REPLACE FUNCTION shunt.make_portable(routine regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER FUNCTION %s SET TimeZone = ''UTC'' SET jit = off %s', routine,
                   (SELECT string_agg(format('SET %s = %s', name, replace(quote_literal(value), ', ', ''', ''')), ' ')
                    FROM shunt.portable_settings()));
END
$$;
