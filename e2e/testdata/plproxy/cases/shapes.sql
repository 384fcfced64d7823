-- More of the statements that a call can be in.

-- case: comparisons and constructors
SELECT count(*) FROM people WHERE age_of(name) BETWEEN 2 AND 4;
SELECT note(3) BETWEEN 1 AND 4;
SELECT * FROM noted();
SELECT id FROM local WHERE note(id) NOT BETWEEN 2 AND 3;
SELECT * FROM noted();
SELECT id FROM local WHERE note(id) BETWEEN 2 AND 3;
SELECT * FROM noted();
SELECT NULLIF(note(1), 1), greatest(note(2), note(3)), note(4) IN (1, note(4)), ARRAY[note(5)], ROW(note(6), 1)::text;
SELECT count(*) FROM noted();
SELECT pg_typeof(age_of('user1'))::text, now() IS NOT NULL, current_user, age_of('user1')::text;
SELECT t2 > now() - interval '1 hour' FROM echo_plain(NULL, NULL, now(), NULL, NULL, NULL);

-- case: aggregates and keys
SELECT array_agg(age_of(name) ORDER BY id) FROM people;
SELECT string_agg(note(name), ',' ORDER BY name) FROM people;
SELECT count(*) FROM noted();
SELECT CASE WHEN count(*) > 9 THEN sum(note(id)) END FROM local;
SELECT * FROM noted();
SELECT json_agg(u ORDER BY u.age)::text FROM all_users() u;
SELECT row_to_json(o)::text FROM outs('a') o;
SELECT p.id, p.name, age_of(p.name) FROM people p GROUP BY p.id;
SELECT p.id, p.name, sum(age_of(p.name)) FROM people p GROUP BY p.id;
SELECT team, sum(age_of(name)) FROM people GROUP BY ROLLUP (team);
SELECT team, grouping(team), note(count(*)::int) FROM people GROUP BY ROLLUP (team);
SELECT count(*) FROM noted();
SELECT age_of(name) AS a FROM people GROUP BY a HAVING count(*) > 0 ORDER BY a;
SELECT DISTINCT on_hashtext(name) FROM people ORDER BY 1;
SELECT on_hashtext(name), count(*) FROM people GROUP BY on_hashtext(name) ORDER BY on_hashtext(name);
SELECT * FROM split_hash((SELECT array_agg(name ORDER BY id) FROM people), (SELECT array_agg(id ORDER BY id) FROM people), NULL);
SELECT team, split_all(array_agg(name ORDER BY id)) FROM people GROUP BY team;

-- case: joins
SELECT * FROM (SELECT age_of('user1') a) s, LATERAL (SELECT note(s.a)) t;
SELECT * FROM noted();
SELECT p.*, u FROM people p, LATERAL user_of(p.name) x, LATERAL (SELECT x.age) u(a) WHERE p.id = 3;
SELECT * FROM people p NATURAL JOIN all_users();
SELECT * FROM all_users() u RIGHT JOIN people USING (name);
SELECT * FROM (VALUES ('user1'), ('user2')) v(k), user_of(k);
SELECT k, (user_of(k)).age FROM (VALUES ('user1'), ('user2')) v(k);
SELECT column1, age_of(column1) FROM (VALUES ('user1'), ('user2')) v;
SELECT * FROM generate_series(1, 3) i, LATERAL age_of('user' || i) ORDER BY 1;
SELECT * FROM generate_series(1, 3) i JOIN LATERAL all_users() u ON u.age = i;
SELECT age_of(p.name), age_of(q.name) FROM people p JOIN people q ON q.id = p.id + 1;
SELECT * FROM people p JOIN people q ON q.id = p.id + 1, age_of(q.name);
SELECT age_of(name), * FROM people p, (SELECT 1, 2 AS two) d WHERE id = 1;
SELECT a.n, b.n FROM note_pair(1) a JOIN note_pair(a.n + 1) b ON true JOIN note_pair(b.n + 1) c ON true;
SELECT * FROM noted();

-- case: names
SELECT age_of('user' || g) FROM generate_series(1, 5) g LIMIT 2;
SELECT age_of('user' || generate_series) FROM generate_series(1, 5);
SELECT i, age_of('user' || i) FROM generate_series(1, 5) g(i) ORDER BY 2 DESC;
SELECT public.age_of('user1'), public.people.id FROM public.people WHERE id = 1;
SELECT u.* FROM public.user_of('user1') AS u;
SELECT user_of.name FROM user_of('user1');
SELECT s.n, note(s.n) FROM (SELECT * FROM generate_series(1, 2) n) s;
SELECT * FROM noted();
SELECT by_function(0) FROM pg_class WHERE relname = 'people';
SELECT c.oid::regclass::text, by_function(0) FROM pg_class c WHERE relname = 'people';
SELECT id, age_of(name) FROM people WHERE id = 3;
SELECT id, age_of(name) FROM people WHERE id = 4;
SELECT id, age_of(name) FROM people WHERE id = 5 FOR UPDATE;

-- case: subqueries
SELECT * FROM people WHERE name IN (SELECT name FROM all_users() WHERE age < 3);
SELECT * FROM people p WHERE NOT EXISTS (SELECT 1 FROM user_of(p.name || '0'));
WITH u AS (SELECT * FROM all_users()) SELECT a.name, b.name FROM u a JOIN u b ON a.age = b.age + 39;
WITH u AS (SELECT * FROM all_users()) SELECT * FROM people WHERE name IN (SELECT name FROM u) AND id < (SELECT min(age) + 3 FROM u);
SELECT age_of('user1') UNION ALL SELECT age_of('user2') ORDER BY 1 DESC LIMIT 1;
SELECT age_of(name) FROM people UNION SELECT 1 LIMIT 100;
SELECT * FROM people p, LATERAL (SELECT * FROM user_of(p.name) LIMIT 1) u;
SELECT id, (SELECT count(*) FROM all_users() WHERE age <= id) FROM people;
SELECT id, (SELECT max(x.age) FROM user_of(p.name) x JOIN local l ON l.id = x.age) FROM people p;

-- case: conditions and limits from outside
SELECT * FROM (SELECT id, note(id) FROM local) s WHERE id = 2;
SELECT * FROM noted();
SELECT * FROM ages_again WHERE id = 2;
SELECT * FROM ages_again LIMIT 20;
SELECT * FROM (SELECT * FROM (SELECT id + 1 AS n, note(id) FROM local) a) b WHERE n > 2 AND note > 0;
SELECT * FROM noted();
SELECT * FROM (SELECT note(id) FROM local) s LIMIT 2;
SELECT * FROM noted();
SELECT * FROM (SELECT team, note(max(id)) FROM people GROUP BY team) s WHERE team = 1;
SELECT * FROM noted();
SELECT name, age_of(name) FROM people ORDER BY age_of(name) DESC, name LIMIT 3;
SELECT * FROM all_users() ORDER BY age LIMIT 2 OFFSET 1;
SELECT count(*) FROM (SELECT * FROM all_users() LIMIT 5) s;
SELECT EXISTS (SELECT 1 FROM user_of('user1'));
SELECT note(id) FROM local OFFSET 2;
SELECT note(id) FROM local LIMIT ALL;
SELECT note(id) FROM local LIMIT NULL OFFSET 1;
SELECT note(id) FROM local LIMIT 0 OFFSET 1;
SELECT * FROM noted();
SELECT note(id) FROM local LIMIT -1;

-- case: a table at home
CREATE TEMP TABLE k (n int, a int DEFAULT age_of('user2'));
INSERT INTO k SELECT id, age_of(name) FROM people;
INSERT INTO k (n) VALUES (1);
TABLE k;
