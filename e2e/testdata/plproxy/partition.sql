-- What each partition has. @NUMBER@ is its number among four.
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (n integer, s text);
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TABLE users (name text PRIMARY KEY, age integer, joined timestamptz, score numeric(6,2));
INSERT INTO users SELECT 'user' || n, n, timestamptz '2020-02-03 04:05:06+00' + n * interval '1 day', n / 8.0
FROM generate_series(1, 40) n WHERE hashtext('user' || n) & 3 = @NUMBER@;

-- Each call of note leaves a row, so that the calls can be counted.
CREATE TABLE notes (id serial, what text);
CREATE FUNCTION note(what text) RETURNS text LANGUAGE sql AS 'INSERT INTO notes (what) VALUES ($1) RETURNING what';
CREATE FUNCTION note(n integer) RETURNS integer LANGUAGE sql AS 'SELECT note(n::text)::integer';
CREATE FUNCTION note_set(n integer) RETURNS SETOF integer LANGUAGE sql AS 'SELECT generate_series(1, note(n))';
CREATE FUNCTION note_pair(n integer) RETURNS pair LANGUAGE sql AS $$SELECT note(n), 'p' || n$$;
CREATE FUNCTION note_pairs(n integer) RETURNS SETOF pair LANGUAGE sql AS $$SELECT i, 'p' || i FROM note_set(n) i$$;
CREATE FUNCTION noted() RETURNS SETOF text LANGUAGE sql AS
    'WITH gone AS (DELETE FROM notes RETURNING *) SELECT what FROM gone ORDER BY id';

CREATE FUNCTION part() RETURNS integer LANGUAGE sql AS 'SELECT @NUMBER@';
CREATE FUNCTION age_of(name text) RETURNS integer LANGUAGE sql AS 'SELECT age FROM users WHERE name = $1';
CREATE FUNCTION user_of(name text) RETURNS SETOF users LANGUAGE sql AS 'SELECT * FROM users WHERE name = $1';
CREATE FUNCTION all_users() RETURNS TABLE (age integer, extra boolean, name text) LANGUAGE sql AS 'SELECT age, true, name FROM users';
CREATE FUNCTION outs(key text, OUT s text, OUT n bigint) LANGUAGE sql AS 'SELECT key, 7::bigint';
CREATE FUNCTION inouts(INOUT a integer, INOUT integer) LANGUAGE sql AS 'SELECT $2, $1';
CREATE FUNCTION nothing(key text) RETURNS void LANGUAGE plpgsql AS $$BEGIN PERFORM note(key); END$$;
CREATE FUNCTION dynamic(query text) RETURNS SETOF record LANGUAGE plpgsql AS $$BEGIN RETURN QUERY EXECUTE query; END$$;
CREATE FUNCTION dynamic_one(query text) RETURNS record LANGUAGE plpgsql AS $$DECLARE r record; BEGIN EXECUTE query INTO r; RETURN r; END$$;
CREATE FUNCTION fails(code text) RETURNS integer LANGUAGE plpgsql AS
    $$BEGIN RAISE NOTICE 'about to fail'; RAISE USING ERRCODE = code, MESSAGE = 'as asked', DETAIL = 'in detail', HINT = 'a hint'; END$$;
CREATE SCHEMA "Odd schema";
CREATE FUNCTION "Odd schema"."Odd name"("Key" text, OUT "First one" text, OUT "select" integer) LANGUAGE sql AS 'SELECT $1, part()';
CREATE FUNCTION "Odd schema".other(text) RETURNS text LANGUAGE sql AS $$SELECT 'other ' || $1$$;
GRANT SELECT ON users TO PUBLIC;
