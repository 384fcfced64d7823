-- Calls among the rest of a statement. noted() shows which calls were made, and in what order.

-- case: under aggregates and joins
SELECT count(*), sum(age), max(name) FROM all_users();
SELECT age % 3, count(*) FROM all_users() GROUP BY 1 HAVING count(*) > 1;
SELECT p.id, u.age FROM people p JOIN all_users() u USING (name);
SELECT p.team, sum(u.age) FROM all_users() u LEFT JOIN people p ON p.name = u.name GROUP BY p.team;
SELECT * FROM people p, age_of('user3') a WHERE p.id = a;
SELECT * FROM local l FULL JOIN on_all('three') o ON o = l.id;
SELECT * FROM people WHERE id = (SELECT age_of('user4')) OR id IN (SELECT on_all('three'));
SELECT * FROM on_all('three') a, on_all('weighted') b;
SELECT age FROM all_users() WHERE age < 4 UNION SELECT on_all('four') EXCEPT SELECT age_of('user2');
-- ordered
SELECT name, rank() OVER (ORDER BY age DESC) FROM all_users() ORDER BY 2 LIMIT 3;
SELECT * FROM ages WHERE age < 5;
SELECT * FROM ages_again;
SELECT * FROM generate_series(1, age_of('user3')) g, unnest(ARRAY[age_of('user2')]) u;
SELECT * FROM on_bigint('four', age_of('user6'));
SELECT * FROM (VALUES (age_of('user1')), (age_of('user2'))) v LIMIT age_of('user2');

-- case: for each row of the select list
SELECT id, note(id), note(name) FROM people WHERE team = 1 ORDER BY id;
-- ordered
SELECT * FROM noted();
SELECT note(7) FROM generate_series(1, 3);
-- ordered
SELECT * FROM noted();
SELECT *, note(id) FROM local WHERE id > 9;
-- ordered
SELECT * FROM noted();
SELECT *, note(id) FROM people p JOIN local USING (id);
SELECT * FROM noted();
SELECT g, u, note(g) FROM generate_series(1, 2) g, unnest('{a}'::text[]) u;
-- ordered
SELECT * FROM noted();
SELECT note(note(id) + 10) FROM local;
SELECT * FROM noted();
SELECT to_json(l)::text, (SELECT max(name) FROM people WHERE id = l.id), note(id) FROM local l;
-- ordered
SELECT * FROM noted();
SELECT note(1) WHERE false;
-- ordered
SELECT * FROM noted();
SELECT * FROM note(1) WHERE 1 = 0;
-- ordered
SELECT * FROM noted();
SELECT * FROM note(1) LIMIT 0;
-- ordered
SELECT * FROM noted();
SELECT * FROM note(1) LIMIT 1;
-- ordered
SELECT * FROM noted();
SELECT (note_pair(id)).* FROM local WHERE id < 3;
-- ordered
SELECT * FROM noted();
SELECT (note_pairs(2)).*;
-- ordered
SELECT * FROM noted();

-- case: after sorting and limits
-- ordered
SELECT id, note(id) FROM people ORDER BY id DESC LIMIT 2;
-- ordered
SELECT * FROM noted();
-- ordered
SELECT name AS n, note(id) FROM people ORDER BY team, n LIMIT 2 OFFSET 1;
-- ordered
SELECT * FROM noted();
-- params: ["2"]
SELECT note(id) FROM local LIMIT $1;
-- ordered
SELECT * FROM noted();
-- ordered
SELECT note(-id) FROM local ORDER BY 1 LIMIT 2;
-- ordered
SELECT * FROM noted();
-- ordered
SELECT note(-id), id FROM local ORDER BY note(-id) LIMIT 2;
-- ordered
SELECT * FROM noted();
-- ordered
SELECT id, note('late') FROM local ORDER BY note(-id) LIMIT 1;
-- ordered
SELECT * FROM noted();
SELECT DISTINCT note(team) FROM people;
SELECT * FROM noted();
SELECT DISTINCT ON (team) team, note(id) FROM people ORDER BY team, id;
SELECT * FROM noted();
SELECT DISTINCT ON (1) team, note(team) FROM people;
SELECT * FROM noted();

-- case: in conditions
SELECT id FROM local WHERE note(id) > 2 AND id <> 1;
-- ordered
SELECT * FROM noted();
SELECT id FROM local WHERE note(id) > 2 AND note(-id) < -3;
SELECT * FROM noted();
SELECT id FROM local WHERE id = 1 OR note(id) = 3;
-- ordered
SELECT * FROM noted();
SELECT CASE WHEN id = 1 THEN note('one') WHEN id < 4 THEN note(id)::text ELSE 'none' END FROM local;
-- ordered
SELECT * FROM noted();
SELECT CASE id WHEN 2 THEN note(4 / (id - 1)) END FROM local;
-- ordered
SELECT * FROM noted();
SELECT CASE WHEN note(1) = 1 THEN note(2) ELSE note(3) END;
-- ordered
SELECT * FROM noted();
SELECT coalesce(age_of('nobody'), note(1), note(2));
-- ordered
SELECT * FROM noted();
SELECT coalesce((SELECT age FROM user_of('nobody')), (SELECT n FROM note(1) n), (SELECT note(2)));
-- ordered
SELECT * FROM noted();
SELECT CASE WHEN (SELECT count(*) FROM people WHERE team = l.id) > 0 THEN note(id) END FROM local l;
-- ordered
SELECT * FROM noted();
SELECT id > 2 AND note(id) > 3 FROM local;
-- ordered
SELECT * FROM noted();

-- case: in and over groups
SELECT sum(note(id)), count(note(-id)) FILTER (WHERE team = 0) FROM people;
SELECT * FROM noted();
SELECT note(team), count(*) FROM people GROUP BY 1;
SELECT * FROM noted();
SELECT note(team) + 1, sum(note(team)) FROM people GROUP BY note(team);
SELECT * FROM noted();
SELECT team + 1, note(sum(id)::integer + (team + 1)) FROM people GROUP BY team + 1 HAVING min(id) > 1;
SELECT * FROM noted();
-- ordered
SELECT team AS t, note(team) FROM people GROUP BY t ORDER BY sum(id) DESC LIMIT 2;
-- ordered
SELECT * FROM noted();
SELECT team FROM people GROUP BY team HAVING note(max(id)) > 7;
SELECT * FROM noted();
SELECT note('once'), count(*) FROM people;
-- ordered
SELECT * FROM noted();
SELECT id, sum(note(id)) OVER (ORDER BY id) FROM local;
-- ordered
SELECT * FROM noted();
-- ordered
SELECT note((sum(id) OVER ())::integer + id) FROM local ORDER BY id LIMIT 2;
-- ordered
SELECT * FROM noted();

-- case: sets in the select list
SELECT id, note_set(id) FROM local WHERE id < 3;
-- ordered
SELECT * FROM noted();
SELECT note_set(2), generate_series(5, 7);
-- ordered
SELECT * FROM noted();
SELECT note(generate_series(1, 3)), generate_series(1, 2);
-- ordered
SELECT * FROM noted();
SELECT note_set(2), note('each');
SELECT * FROM noted();
SELECT unnest(tags), note(id), id FROM local;
-- ordered
SELECT * FROM noted();
SELECT note_set(2) + 1, note('each');
SELECT * FROM noted();
SELECT note(note_set(2) + 10);
SELECT * FROM noted();
SELECT id, note(unnest(tags)) FROM local;
-- ordered
SELECT * FROM noted();
SELECT note_pairs(2)::text;
-- ordered
SELECT * FROM noted();

-- case: lateral
SELECT * FROM people p, note_set(p.team) s WHERE p.id < 6 AND s > 1;
SELECT * FROM noted();
SELECT p.id, n.* FROM people p LEFT JOIN LATERAL note_pairs(team) n ON n.n > 1;
SELECT * FROM noted();
SELECT * FROM local l CROSS JOIN LATERAL (SELECT note(l.id) AS a) x JOIN note(l.id) n ON n = a AND l.id > 0 WHERE false;
-- ordered
SELECT * FROM noted();
SELECT * FROM local l JOIN note_pair(l.id) p ON l.id > 2 JOIN people ON people.id = p.n;
SELECT * FROM noted();
SELECT * FROM (SELECT id AS n FROM local) l JOIN note_pair(l.n) p USING (n);
-- ordered
SELECT * FROM noted();
SELECT * FROM note_set(2) a, note(a + 10) b;
SELECT * FROM noted();
SELECT * FROM generate_series(1, 2) g, LATERAL (SELECT sum(s) FROM note_set(g) s) x;
-- ordered
SELECT * FROM noted();
SELECT * FROM unnest('{2,1}'::integer[]) WITH ORDINALITY u (n, i), note_set(n) WITH ORDINALITY s;
-- ordered
SELECT * FROM noted();
-- ordered
SELECT u.name, u.age FROM people p, user_of(p.name) u ORDER BY u.age DESC LIMIT 3;
-- ordered
SELECT * FROM noted();

-- case: in subqueries and CTEs
SELECT id, (SELECT note(id)), (SELECT s FROM note_pair(l.id)), ARRAY(SELECT * FROM note_set(id)) FROM local l;
-- ordered
SELECT * FROM noted();
SELECT id, (SELECT note(0)) FROM local;
-- ordered
SELECT * FROM noted();
SELECT name, (SELECT age FROM user_of(p.name) WHERE name = p.name) FROM people p WHERE EXISTS (SELECT FROM note_set(team) s WHERE s = 2);
SELECT * FROM noted();
WITH c AS (SELECT note(id) AS n FROM local) SELECT * FROM c a, c b WHERE a.n = b.n;
-- ordered
SELECT * FROM noted();
WITH c AS (SELECT id FROM people WHERE id < 3) SELECT note(id), (SELECT count(*) FROM c) FROM c ORDER BY id;
-- ordered
SELECT * FROM noted();
WITH a AS (SELECT note(1) AS n), b AS (SELECT note(n + 1) AS n FROM a) SELECT note(a.n + b.n) FROM a, b;
-- ordered
SELECT * FROM noted();
WITH unread AS (SELECT note(1)) SELECT 1;
-- ordered
SELECT * FROM noted();
SELECT EXISTS (SELECT note(1));
-- ordered
SELECT * FROM noted();
WITH RECURSIVE r (n) AS (SELECT * FROM note(1) UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT note(n) FROM r;
-- ordered
SELECT * FROM noted();
SELECT note(1) UNION ALL SELECT note(id) FROM local WHERE id = 2;
-- ordered
SELECT * FROM noted();

-- case: in writes
BEGIN;
INSERT INTO local VALUES (note(10), ARRAY[note('a')]), (note(11), NULL) RETURNING *;
-- ordered
SELECT * FROM noted();
INSERT INTO people VALUES (note(20), note('b'), 0) RETURNING *;
-- ordered
SELECT * FROM noted();
INSERT INTO people SELECT age + 100, name, 0 FROM all_users() WHERE age > 35;
-- ordered
SELECT * FROM noted();
INSERT INTO people SELECT note(id + 200), 'x', 1 FROM local WHERE id < 3;
-- ordered
SELECT * FROM noted();
UPDATE people p SET team = c.n FROM (SELECT id, note(id) AS n FROM people WHERE id < 3) c WHERE c.id = p.id;
SELECT * FROM noted();
UPDATE people SET team = (SELECT note(5)) WHERE id BETWEEN 3 AND 6;
-- ordered
SELECT * FROM noted();
DELETE FROM people USING note_set(2) s WHERE id = s + 6;
-- ordered
SELECT * FROM noted();
SELECT * FROM people;
SELECT * FROM local;
ROLLBACK;
