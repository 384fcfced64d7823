-- DDL, and what it refuses.

-- case: bodies that are refused
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$  $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a' $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER a; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; CLUSTER 'b'; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; RUN ON ANY; RUN ON 1; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; RUN ANY; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; RUN ON -1; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; RUN ON ALL; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; RUN ON $3; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; RUN ON f($0); $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CONNECT 'a'; CLUSTER 'a'; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CONNECT 'a'; RUN ON 0; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CONNECT 'a'; CONNECT 'a'; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CONNECT 1; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CONNECT 'a; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ RUN ON ANY; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SELECT 1; SELECT 2; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SELECT 1 $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SELECT; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SELECT `a`; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SELECT 'a; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; TARGET f; SELECT 1; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; TARGET f; TARGET g; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; TARGET 'f'; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SPLIT n; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SPLIT other; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SPLIT a, $2; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SPLIT a,; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; SPLIT a; SPLIT ALL; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a';; $$;
CREATE FUNCTION bad(n integer, a text[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'a'; UPDATE t SET x = 1; $$;
SELECT to_regproc('bad') IS NULL;

-- case: signatures that are refused
CREATE FUNCTION bad() RETURNS integer STABLE LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION bad(VARIADIC integer[]) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION bad(anyelement) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION bad(record) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION bad() RETURNS record LANGUAGE plproxy AS $$ CLUSTER 'one'; SELECT 1; $$;
CREATE FUNCTION bad(no_such_type) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
CREATE FUNCTION bad() RETURNS integer LANGUAGE plproxy;
CREATE FUNCTION age_of(name text) RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;
DO LANGUAGE plproxy $$ CLUSTER 'one'; $$;
SET ROLE proxy_alice;
CREATE FUNCTION pg_temp.bad() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'one'; $$;

-- case: a function's life
CREATE FUNCTION life() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON 1; TARGET part; /* open $$;
SELECT life();
CREATE OR REPLACE FUNCTION life() RETURNS integer AS E'CLUSTER \'four\';\nRUN ON 2; TARGET part;' LANGUAGE plproxy;
SELECT life();
CREATE OR REPLACE FUNCTION life() RETURNS integer LANGUAGE plproxy AS $$ nonsense $$;
SELECT life();
BEGIN;
CREATE OR REPLACE FUNCTION life() RETURNS integer LANGUAGE plproxy AS $$ CLUSTER 'four'; RUN ON 3; $$;
ALTER FUNCTION life RENAME TO part;
SELECT part();
ROLLBACK;
SELECT life();
SELECT l.lanname, l.lanpltrusted, pg_get_function_result(p.oid) FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE proname = 'life';
ALTER FUNCTION life STABLE;
SELECT life();
CREATE OR REPLACE FUNCTION life() RETURNS integer LANGUAGE sql AS 'SELECT 42';
SELECT life();
DROP FUNCTION life;
SELECT life();

-- case: the extension
CREATE EXTENSION plproxy;
CREATE EXTENSION IF NOT EXISTS plproxy;
ALTER EXTENSION plproxy UPDATE;
DROP EXTENSION plproxy;
BEGIN;
DROP EXTENSION plproxy CASCADE;
DROP EXTENSION IF EXISTS plproxy;
SELECT to_regproc('age_of') IS NULL, (SELECT count(*) FROM pg_foreign_server);
DROP EXTENSION plproxy;
ROLLBACK;
SELECT age_of('user1');

-- case: servers that are refused
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy;
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', p1 'b', p2 'c');
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', p1 'b', p2 'c', modular_mapping '0');
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', p2 'b');
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', partition_0 'b');
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', colour 'red');
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', default_user 'session_user');
CREATE SERVER bad FOREIGN DATA WRAPPER plproxy OPTIONS (p0 'a', query_timeout 'soon');
ALTER SERVER served OPTIONS (ADD p2 'a');
CREATE USER MAPPING FOR proxy_bob SERVER served OPTIONS (host 'a');
ALTER FOREIGN DATA WRAPPER plproxy OPTIONS (ADD p0 'a');
