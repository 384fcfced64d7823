-- What both the real extension and the router are given. @0@ to @3@ are the partitions' connection strings.
CREATE EXTENSION IF NOT EXISTS plproxy WITH SCHEMA public;
COMMENT ON EXTENSION plproxy IS 'as a dump has it';

CREATE SCHEMA plproxy;
GRANT USAGE ON SCHEMA plproxy TO PUBLIC;
CREATE TABLE plproxy.conninfos (number integer, conninfo text);
INSERT INTO plproxy.conninfos VALUES (0, '@0@'), (1, '@1@'), (2, '@2@'), (3, '@3@');
CREATE TABLE plproxy.clusters (name text, version integer, parts integer[], config text[] DEFAULT '{}');
INSERT INTO plproxy.clusters VALUES
    ('four', 1, '{0,1,2,3}', '{connection_lifetime,1800,disable_binary,1,statement_timeout,5}'), ('one', 1, '{0}', '{}'),
    ('weighted', 1, '{0,0,0,1}', '{}'), ('three', 1, '{0,1,2}', '{modular_mapping,1}'), ('moving', 1, '{0}', '{}'),
    ('by_session', 1, '{0}', '{default_user,session_user}'), ('slow', 1, '{0}', '{query_timeout,1}'), ('brief', 1, '{0}', '{connection_lifetime,1}'),
    ('uneven', 1, '{0,1,2}', '{}'), ('empty', 1, '{}', '{}'), ('holed', 1, '{0,9}', '{}'), ('unversioned', NULL, '{0}', '{}'),
    ('odd_option', 1, '{0}', '{colour,red}'), ('odd_user', 1, '{0}', '{default_user,nobody}'), ('null_option', 1, '{0}', '{query_timeout,NULL}');
GRANT SELECT ON ALL TABLES IN SCHEMA plproxy TO PUBLIC;

CREATE FUNCTION plproxy.get_cluster_version(cluster_name text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    c plproxy.clusters;
BEGIN
    SELECT * INTO c FROM plproxy.clusters WHERE name = cluster_name;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'Unknown cluster';
    END IF;
    RETURN c.version;
END $$;
CREATE FUNCTION plproxy.get_cluster_partitions(cluster_name text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT conninfo FROM plproxy.clusters, unnest(parts) WITH ORDINALITY p (number, n) LEFT JOIN plproxy.conninfos USING (number)
    WHERE name = cluster_name ORDER BY n $$;
CREATE FUNCTION plproxy.get_cluster_config(cluster_name text, OUT key text, OUT val text) RETURNS SETOF record LANGUAGE sql AS $$
    SELECT config[i], config[i + 1] FROM plproxy.clusters, generate_series(1, cardinality(config), 2) i WHERE name = cluster_name $$;

CREATE SERVER served FOREIGN DATA WRAPPER plproxy OPTIONS (p1 '@1@', partition_0 '@0@', connection_lifetime '1800');
CREATE USER MAPPING FOR postgres SERVER served;
CREATE USER MAPPING FOR PUBLIC SERVER served OPTIONS (user 'proxy_mapped', password 'it''s secret');
GRANT USAGE ON FOREIGN SERVER served TO proxy_alice;
CREATE SERVER unmapped FOREIGN DATA WRAPPER plproxy OPTIONS (p0 '@0@');
CREATE SERVER served_three FOREIGN DATA WRAPPER plproxy OPTIONS (modular_mapping '1', p0 '@2@', p1 '@1@', p2 '@0@');
CREATE USER MAPPING FOR PUBLIC SERVER served_three;

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (n integer, s text);
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE TYPE users AS (name text, gone integer, age integer, joined timestamptz, score numeric(6,2));
ALTER TYPE users DROP ATTRIBUTE gone;
CREATE SCHEMA "Odd schema";

CREATE FUNCTION same(text) RETURNS text LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION conninfo_of(n integer) RETURNS text LANGUAGE sql AS 'SELECT conninfo FROM plproxy.conninfos WHERE number = n';
CREATE FUNCTION conninfo_named(text) RETURNS text LANGUAGE sql AS 'SELECT conninfo_of(length($1))';
CREATE FUNCTION hashes(bigint[]) RETURNS SETOF bigint LANGUAGE sql IMMUTABLE AS 'SELECT unnest($1)';

-- Where calls go.
CREATE FUNCTION by_string() RETURNS integer LANGUAGE plproxy AS $$ CONNECT '@2@'; TARGET part; $$;
CREATE FUNCTION by_url() RETURNS integer LANGUAGE plproxy AS $$ CONNECT '@URL@&user=postgres'; SELECT part(); $$;
CREATE FUNCTION by_options() RETURNS text LANGUAGE plproxy AS $$
    CONNECT '@3@ application_name=''an app'' options=''-c work_mem=5MB'' connect_timeout=9 keepalives=1';
    SELECT current_setting('application_name') || current_setting('work_mem'); $$;
CREATE FUNCTION by_argument(conninfo text) RETURNS text LANGUAGE plproxy AS $$ CONNECT conninfo; SELECT part() || ' ' || current_user; $$;
CREATE FUNCTION by_position(integer, text) RETURNS integer LANGUAGE plproxy AS $$ CONNECT $2; SELECT part() + $1; $$;
CREATE FUNCTION by_varchar(conninfo varchar) RETURNS integer LANGUAGE plproxy AS $$ CONNECT conninfo; SELECT 1; $$;
CREATE FUNCTION by_function(n integer) RETURNS integer LANGUAGE plproxy AS $$ CONNECT conninfo_of(n); SELECT part(); $$;
CREATE FUNCTION by_word(word text) RETURNS integer LANGUAGE plproxy AS $$ CONNECT conninfo_named(word); SELECT part(); $$;
CREATE FUNCTION by_passing(conninfo text) RETURNS integer LANGUAGE plproxy AS $$ CONNECT same(conninfo); SELECT part(); $$;
CREATE FUNCTION on_all(c text) RETURNS SETOF integer LANGUAGE plproxy AS $$ CLUSTER same(c); RUN ON ALL; SELECT part(); $$;
CREATE FUNCTION on_any(c text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER same(c); RUN ON ANY; SELECT part(); $$;
CREATE FUNCTION on_default() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; TARGET part; $$;
CREATE FUNCTION on_two(c text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER same(c); RUN ON 2; SELECT part(); $$;
CREATE FUNCTION on_bigint(c text, h bigint) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER same(c); RUN ON h; SELECT part(); $$;
CREATE FUNCTION on_smallint(smallint) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON $1; SELECT part(); $$;
CREATE FUNCTION on_text(h text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON h; SELECT part(); $$;
CREATE FUNCTION on_hashtext(key text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(key); SELECT part(); $$;
CREATE FUNCTION on_modular(key varchar) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'three'; RUN ON hashtext(key); SELECT part(); $$;
CREATE FUNCTION on_padded(key character) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(key); SELECT part(); $$;
CREATE FUNCTION on_printed(key bigint) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(key::text); SELECT part(); $$;
CREATE FUNCTION on_uuid(key uuid) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext($1 :: text); SELECT part(); $$;
CREATE FUNCTION on_hashint(key integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'three'; RUN ON hashint4(key); SELECT part(); $$;
CREATE FUNCTION on_lower(key text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(lower(key) || 'x'); SELECT part(); $$;
CREATE FUNCTION on_many(h bigint[]) RETURNS SETOF integer LANGUAGE plproxy AS $$ CLUSTER 'weighted'; RUN ON hashes(h); SELECT part(); $$;
CREATE FUNCTION on_many_one(h bigint[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashes(h); SELECT part(); $$;
CREATE FUNCTION on_missing(key text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON no_such(key); SELECT part(); $$;
CREATE FUNCTION on_unnamed(key text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON other; SELECT part(); $$;
CREATE FUNCTION on_remote_hash(key text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'served'; RUN ON age_of(key); SELECT part(); $$;
CREATE FUNCTION on_itself(n integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON on_itself(n); SELECT part(); $$;

-- SPLIT
CREATE FUNCTION split_hash(keys text[], n integer[], rest text[]) RETURNS SETOF text LANGUAGE plproxy AS $$
    CLUSTER 'four'; SPLIT keys, $2; RUN ON hashtext(keys); SELECT concat_ws(' ', part(), keys, n, rest); $$;
CREATE FUNCTION split_argument(h integer[], tag text, v numeric[]) RETURNS SETOF text LANGUAGE plproxy AS $$
    CLUSTER 'weighted'; SPLIT ALL; RUN ON h; SELECT concat_ws(' ', part(), h, tag, v); $$;
CREATE FUNCTION split_function(h bigint[], b box[], p pair[]) RETURNS SETOF text LANGUAGE plproxy AS $$
    CLUSTER 'four'; SPLIT ALL; RUN ON hashes(ARRAY[h, h + 1, h + 4]); SELECT concat_ws(' ', part(), h, b, p); $$;
CREATE FUNCTION split_definer(keys text[]) RETURNS SETOF text SECURITY DEFINER LANGUAGE plproxy AS $$
    CLUSTER 'four'; SPLIT keys; RUN ON length(keys); SELECT part() || keys::text; $$;
CREATE FUNCTION split_remote(keys text[]) RETURNS SETOF text LANGUAGE plproxy AS $$
    CLUSTER 'served'; SPLIT keys; RUN ON age_of(keys); SELECT part() || keys::text; $$;
CREATE FUNCTION split_all(a text[]) RETURNS SETOF text LANGUAGE plproxy AS $$ CLUSTER 'weighted'; SPLIT a; RUN ON ALL; SELECT part() || a::text; $$;
CREATE FUNCTION split_number(a text[]) RETURNS SETOF text LANGUAGE plproxy AS $$ CLUSTER 'four'; SPLIT a; RUN ON 3; SELECT part() || a::text; $$;
CREATE FUNCTION split_any(a integer[]) RETURNS TABLE (part integer, n integer) LANGUAGE plproxy AS $$
    CLUSTER 'four'; SPLIT a; RUN ON ANY; SELECT part(), unnest(a) AS n; $$;
CREATE FUNCTION split_connect(a text[]) RETURNS SETOF text LANGUAGE plproxy AS $$ CONNECT '@1@'; SPLIT a; SELECT part() || a::text; $$;
CREATE FUNCTION split_one(h integer[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; SPLIT h; RUN ON h; SELECT part(); $$;
CREATE FUNCTION split_none(h integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; SPLIT ALL; RUN ON h; SELECT part(); $$;

-- Queries and results.
CREATE FUNCTION age_of(name text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(name); $$;
CREATE FUNCTION user_of(name text) RETURNS SETOF users LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(name); $$;
CREATE FUNCTION one_user(name text) RETURNS users LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(name); TARGET user_of; $$;
CREATE FUNCTION strict_user(name text) RETURNS users STRICT LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(name); TARGET public.user_of; $$;
CREATE FUNCTION strict_set(n integer) RETURNS SETOF integer STRICT LANGUAGE plproxy AS $$ CLUSTER 'one'; TARGET note_set; $$;
CREATE FUNCTION strict_one(n integer) RETURNS integer STRICT LANGUAGE plproxy AS $$ CLUSTER 'one'; TARGET note; $$;
CREATE FUNCTION all_users() RETURNS TABLE (name varchar, age bigint) LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON ALL; $$;
CREATE FUNCTION outs(key text, OUT n integer, OUT s text) LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(key); $$;
CREATE FUNCTION inouts(INOUT a integer, INOUT integer) LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION one_out(OUT named integer) LANGUAGE plproxy AS $$ CLUSTER 'one'; TARGET part; $$;
CREATE FUNCTION nothing(key text) RETURNS void LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION null_void() RETURNS void LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT NULL::void; $$;
CREATE FUNCTION float_text(f float8) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT f::text; $$;
CREATE FUNCTION nothings() RETURNS SETOF void LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON ALL; SELECT NULL::integer; $$;
CREATE FUNCTION dynamic(query text) RETURNS SETOF record LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON ALL; $$;
CREATE FUNCTION dynamic_one(query text) RETURNS record LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION fails(code text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION absent() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION "Odd schema"."Odd name"("Key" text, OUT "select" integer, OUT "First one" text) LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hashtext(KEY); $$;
CREATE FUNCTION reordered(key text, OUT age integer, OUT name text) LANGUAGE plproxy AS $$
    CLUSTER 'four'; RUN ON hashtext(key); SELECT u.name, u.age FROM users u WHERE u.name = key; $$;
CREATE FUNCTION converted(key text, OUT age numeric, OUT joined text, OUT name varchar) LANGUAGE plproxy AS $$
    CLUSTER 'four'; RUN ON hashtext(key); SELECT u.age, u.joined::date, u.name FROM users u WHERE u.name = $1; $$;
CREATE FUNCTION as_integer(value text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT value; $$;
CREATE FUNCTION as_positive(value integer) RETURNS positive LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT value; $$;
CREATE FUNCTION rows_of(n integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT generate_series(1, n); $$;
CREATE FUNCTION too_many(n integer) RETURNS SETOF pair LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 1 AS "n", 'a' AS s, 2 AS more LIMIT n; $$;
CREATE FUNCTION too_few() RETURNS SETOF pair LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 1 AS n; $$;
CREATE FUNCTION misnamed() RETURNS pair LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 1 AS n, 'a' AS t; $$;
CREATE FUNCTION not_scalar() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 1, 2; $$;
CREATE FUNCTION many(n integer) RETURNS TABLE (i integer, padding text) LANGUAGE plproxy AS $$
    CLUSTER 'four'; RUN ON ALL; SELECT g AS i, repeat('"\', 20) AS padding FROM generate_series(1, n) g; $$;
CREATE FUNCTION echo(m mood, p pair, d positive, b bytea, j json, f float8, t timestamptz, i interval, a text[], bits bit varying, ok boolean)
RETURNS TABLE (m2 mood, p2 pair, d2 positive, b2 bytea, j2 json, f2 float8, t2 timestamptz, i2 interval, a2 text[], bits2 bit varying, ok2 boolean)
LANGUAGE plproxy AS $$ CLUSTER 'one';
    SELECT m AS m2, p AS p2, d AS d2, b AS b2, j AS j2, f AS f2, t AS t2, i AS i2, a AS a2, bits AS bits2, ok AS ok2; $$;
CREATE FUNCTION echo_plain(b bytea, f float8, t timestamptz, i interval, d date, n numeric,
    OUT b2 bytea, OUT f2 float8, OUT t2 timestamptz, OUT i2 interval, OUT d2 date, OUT n2 numeric)
LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT b AS b2, f AS f2, t AS t2, i AS i2, d AS d2, n AS n2; $$;
CREATE FUNCTION echo_array(a integer[]) RETURNS SETOF integer[] LANGUAGE plproxy AS $$ CLUSTER 'weighted'; RUN ON ALL; SELECT a; $$;
CREATE FUNCTION defaults(a integer, b text DEFAULT 'dflt', c integer DEFAULT 2 + 3) RETURNS text LANGUAGE plproxy AS $$
    CLUSTER 'four'; RUN ON c; SELECT concat_ws(' ', part(), a, b, c); $$;
CREATE FUNCTION quoting(Key text, n integer) RETURNS text LANGUAGE PLPROXY AS $body$
    -- a comment; with a semicolon
    /* another /* that does not nest */ cLuStEr 'four' ; Run/**/On
        HashText ( /* ; */ KEY ) ;
    select(concat_ws('|', key, N, $1, 'key;''$1', E'\'key;', $$key;$$, $x$ $$ key */ $x$, t."key", t.n -- key;
        , 1.5, 'é')) /* n; */ FROM (SELECT 'column' AS "key", 9 AS "n") t;
$body$;
CREATE FUNCTION old_quoting(key text) RETURNS text AS '
    CLUSTER ''one'';
    SELECT ''a\b'' || key;
' LANGUAGE 'plproxy';

CREATE FUNCTION over(a integer) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 'integer'; $$;
CREATE FUNCTION over(a bigint) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 'bigint'; $$;
CREATE FUNCTION over(a text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 'text'; $$;
CREATE FUNCTION over(a float8) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 'float8'; $$;
CREATE FUNCTION over(a date) RETURNS text LANGUAGE sql AS $$ SELECT 'date, at home' $$;
CREATE FUNCTION over(a anyarray) RETURNS text LANGUAGE sql AS $$ SELECT 'array, at home' $$;

-- Calls that are counted.
CREATE FUNCTION note(what text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION note(n integer) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION note_set(n integer) RETURNS SETOF integer LANGUAGE plproxy AS $$ CONNECT '@0@'; $$;
CREATE FUNCTION note_pair(n integer) RETURNS pair LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION note_pairs(n integer) RETURNS SETOF pair LANGUAGE plproxy AS $$ CLUSTER 'moving'; $$;
CREATE FUNCTION noted() RETURNS SETOF text LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;

-- Rights.
CREATE FUNCTION who(c text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER same(c); RUN ON 0; SELECT session_user::text; $$;
CREATE FUNCTION who_defines(c text) RETURNS text SECURITY DEFINER SET search_path = public LANGUAGE plproxy AS $$
    CLUSTER same(c); RUN ON 0; SELECT session_user::text; $$;
CREATE FUNCTION hash_of_user(n integer) RETURNS integer LANGUAGE sql AS $$ SELECT n + length(current_user) $$;
CREATE FUNCTION alice_defines(c text, n integer) RETURNS text SECURITY DEFINER LANGUAGE plproxy AS $$
    CLUSTER same(c); RUN ON hash_of_user(n); SELECT part() || ' ' || session_user; $$;
ALTER FUNCTION alice_defines OWNER TO proxy_alice;
CREATE FUNCTION "Odd schema".hidden(n integer) RETURNS integer LANGUAGE sql AS 'SELECT n + 1';
CREATE FUNCTION own_path(n integer) RETURNS integer SET search_path = "Odd schema" LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON hidden(n); SELECT part(); $$;
CREATE FUNCTION private() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; TARGET part; $$;
REVOKE EXECUTE ON FUNCTION private FROM PUBLIC;

CREATE FUNCTION setting(name text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT current_setting(name, true); $$;
CREATE FUNCTION set_setting(name text, value text) RETURNS text LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT set_config(name, value, false); $$;
CREATE FUNCTION nap(c text, seconds float8) RETURNS SETOF integer LANGUAGE plproxy AS $$
    CLUSTER same(c); RUN ON ALL; SELECT pg_backend_pid() FROM pg_sleep(seconds); $$;

-- The router distributes people. local stays at home.
CREATE TABLE people (id integer PRIMARY KEY, name text, team integer);
INSERT INTO people SELECT n, 'user' || n, n % 3 FROM generate_series(1, 9) n;
CREATE TABLE local (id integer PRIMARY KEY, tags text[]);
INSERT INTO local VALUES (1, '{a,b}'), (2, '{}'), (3, '{c}'), (4, NULL);
CREATE VIEW ages AS SELECT name, age FROM all_users();
CREATE VIEW ages_again AS SELECT id, age_of(name) FROM people;
