-- Queries and what they give.

-- case: scalar
SELECT age_of('user7');
SELECT age_of('nobody');
SELECT * FROM age_of('user7');
SELECT a, a + 1 FROM age_of('user8') a;
SELECT * FROM age_of('user8') a (b);
SELECT age_of('user' || 9) * 2 AS twice, age_of(name => 'user3');
SELECT * FROM one_out();
SELECT one_out();
SELECT age_of('user' || 007);
SELECT * FROM outs('a' || -1 || '' || 2::text || 'b'::text);
SELECT * FROM outs(012::text);
SELECT * FROM outs('a' || 1.50);
SELECT * FROM outs('a' || NULL);
-- params: ["er", " 09"]
SELECT age_of('us' || $1 || $2::bigint);
-- params: ["user9"]
SELECT * FROM age_of($1);
-- params: ["9"]
SELECT age_of('user' || $1::integer) + $1;

-- case: composite
SELECT * FROM user_of('user5');
SELECT * FROM user_of('nobody');
SELECT score, name FROM user_of('user5');
SELECT user_of('user5')::text;
SELECT one_user('user6')::text, (one_user('user7')).age;
SELECT (one_user('user6')).*;
SELECT to_json(u)::text, pg_typeof(u)::text FROM one_user('user6') u;
SELECT * FROM user_of('user5') WITH ORDINALITY u (who);
SELECT * FROM ROWS FROM (user_of('user5'));

-- case: out and table
SELECT * FROM outs('k');
SELECT s, n, s FROM outs('k');
SELECT outs('k');
SELECT to_json(outs('k'))::text, (outs('k')).s;
SELECT * FROM inouts(1, 2);
-- ordered
SELECT * FROM all_users();
SELECT all_users();
SELECT to_json(all_users())::text;
SELECT (all_users()).*;
-- ordered
SELECT * FROM all_users() WITH ORDINALITY;
SELECT * FROM "Odd schema"."Odd name"('user2');

-- case: void
SELECT nothing('a');
SELECT * FROM nothing('b');
SELECT nothing('c') IS NULL;
SELECT * FROM nothings();
SELECT null_void();
SELECT * FROM null_void();
SELECT nothing(n::text) FROM generate_series(1, 2) n;
SELECT * FROM noted();

-- case: record
SELECT * FROM dynamic('SELECT name, age FROM users WHERE age < 9') AS (name text, age integer);
SELECT d.n FROM dynamic('SELECT part()') d (n integer) WHERE n > 1;
SELECT * FROM dynamic_one('SELECT 1.25, ''glad''::mood::text') AS (n numeric(3,1), "M m" text);
SELECT * FROM dynamic_one('SELECT ''abc''::varchar') AS (s varchar(3));
SELECT * FROM dynamic_one('SELECT ''abcd''::varchar') AS (s varchar(3));
SELECT * FROM ROWS FROM (dynamic('SELECT part()') AS (n integer)) WITH ORDINALITY;
SELECT n, d.* FROM generate_series(1, 2) n, dynamic_one('SELECT ' || n) d (m integer);
SELECT * FROM dynamic('SELECT 1') AS (a text);
SELECT dynamic_one('SELECT 1');

-- case: explicit select
SELECT * FROM reordered('user4');
SELECT name FROM reordered('user4');
SELECT * FROM converted('user4');
SELECT as_integer(' 12');
SELECT as_integer('x');
SELECT as_positive(1)::integer;
SELECT as_positive(0);
SELECT quoting('user1', 5);
SELECT old_quoting('c');

-- case: one row, of the right columns
SELECT rows_of(1);
SELECT rows_of(0);
SELECT rows_of(2);
SELECT * FROM one_user('nobody');
SELECT * FROM too_many(1);
SELECT * FROM too_many(0);
SELECT * FROM too_few();
SELECT * FROM misnamed();
SELECT not_scalar();

-- case: remote errors
SELECT fails('23505');
SELECT fails('P0001') + 1;
SELECT fails('XY123');
SELECT absent();
BEGIN;
SAVEPOINT s;
SELECT fails('40001');
SELECT age_of('user1');
ROLLBACK TO s;
SELECT age_of('user1');
COMMIT;

-- case: strict
SELECT strict_one(NULL), strict_one(1), strict_user(NULL) IS NULL, num_nulls(strict_user(NULL)), (strict_user('user2')).age;
SELECT * FROM strict_one(NULL);
SELECT * FROM strict_user(NULL);
SELECT * FROM strict_set(NULL);
SELECT strict_set(NULL);
SELECT n, s FROM unnest('{2,NULL}'::integer[]) n LEFT JOIN LATERAL strict_set(n) s ON true;
SELECT * FROM noted();

-- case: types
SELECT m2::text, p2::text, d2::integer, b2, j2, f2, t2, i2, a2, bits2, ok2
FROM echo('glad', (1, 'a,"b'), 3, '\x00ff5c', '{"a": null}', 0.1, '2020-01-02 03:04:05.678+05', '-1 year 2 days 3 sec', '{a,NULL,"NULL"}', B'101', true);
SELECT num_nulls(m2, p2, d2, b2, j2, f2, t2, i2, a2, bits2, ok2) FROM echo(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
SELECT * FROM echo('glad', NULL, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
SELECT * FROM echo_plain('\x00', 1e-7, '2020-06-01 12:00', '1 day', '2020-03-04', -1.50);
SELECT * FROM echo_array('{{1,2},{3,NULL}}');
SELECT echo_array('[2:3]={1,2}'), 1;
SELECT count(*), sum(i), min(padding) FROM many(3000);
SELECT * FROM many(700);

-- case: settings that print and read values
SET TimeZone = 'Asia/Kolkata';
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = 'sql_standard';
SET extra_float_digits = 0;
SET bytea_output = 'escape';
SELECT b2, t2, i2 FROM echo_plain('\x0041', NULL, '2020-06-01 12:00', '1 year 2 months', NULL, NULL) WHERE false;
SELECT * FROM user_of('user5');
SELECT extract(epoch FROM joined) FROM user_of('user5');
SELECT * FROM dynamic_one('SELECT timestamptz ''2020-02-03 04:05+00'', 1 / 3::float8, ''\x0041''::bytea, interval ''1 day''') AS (t timestamptz, f float8, b bytea, i interval);
SELECT f * 3 = 1 FROM dynamic_one('SELECT 1 / 3::float8') AS (f float8);

-- case: defaults and overloads
SELECT defaults(1), defaults(1, 'b'), defaults(c => 2, a => 3);
SELECT * FROM defaults(1, c => 6);
SELECT over(1), over(3000000000), over('a'), over(1.5), over(1::smallint), over('a'::varchar), over(current_date), over(ARRAY[1]), over(NULL), over(a => 1);
SELECT over(id), over(name), (SELECT over(p.id::bigint + 1)) FROM people p WHERE id < 3;
SELECT over(count(*)) FROM people;
UPDATE local SET id = id WHERE over(current_date + id) = '';
-- params: ["1"]
SELECT over($1);

-- case: calls commit by themselves
BEGIN READ ONLY;
SELECT note('kept');
ROLLBACK;
SELECT note('kept too'), fails('22012');
SELECT * FROM noted();

-- case: cursors, prepared statements and copies
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT * FROM all_users() ORDER BY age;
FETCH 2 FROM c;
SELECT age_of('user1');
FETCH LAST FROM c;
DECLARE d CURSOR FOR SELECT * FROM note_set(3);
FETCH 2 FROM d;
FETCH ALL FROM d;
COMMIT;
PREPARE p (text) AS SELECT * FROM reordered($1);
EXECUTE p ('user2');
CREATE TEMP TABLE copied AS SELECT * FROM all_users();
SELECT sum(age) FROM copied;
SELECT * FROM noted();

-- case: zero has no sign
SELECT float_text(-0);
SELECT float_text(-0.0e3);
SELECT float_text(-0.5);
SELECT float_text('-0');

-- case: one call for equal keys
SELECT DISTINCT ON (note(id % 2)) id FROM local ORDER BY note(id % 2), id;
SELECT * FROM noted();
SELECT DISTINCT ON (note(team) + 1) id FROM people ORDER BY note(team) + 1 DESC, id LIMIT 2;
SELECT * FROM noted();
