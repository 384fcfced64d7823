-- What replacing a table by its rows could lose.

-- case: whole-rows
SELECT c, to_json(o), o IS NULL, ROW(c.*)::text FROM customers c LEFT JOIN orders o ON o.id = c.id + 1190 WHERE c.id BETWEEN 8 AND 12;
SELECT *, f FROM offices f JOIN tab1 ON c1 = f.id NATURAL LEFT JOIN tab2;

-- case: grouped-by-primary-key
SELECT c.*, to_jsonb(c), count(*) FROM customers c JOIN reviews r ON r.customer_id = c.id WHERE c.id < 9 GROUP BY c.id;
SELECT c.name, c.tags, n.body FROM customers c JOIN notes n ON n.customer_id = c.id GROUP BY c.id, n.id;

-- case: collations-and-domains
-- ordered
SELECT lower(c.name), pg_collation_for(c.name), pg_typeof(o.discount)::text, ARRAY[o.discount] FROM customers c JOIN orders o ON o.id = c.id ORDER BY 1, c.id LIMIT 9;
SELECT max(n) FROM (SELECT name || '!' AS n, rank() OVER (ORDER BY id) FROM customers) s;

-- case: lossy-output-settings
SET DateStyle = 'SQL, DMY';
SET extra_float_digits = -3;
SET TIME ZONE 'Asia/Shanghai';
SET IntervalStyle = 'sql_standard';
SELECT a[1] = 0.3, t[1] FROM (SELECT ARRAY[value] AS a, ARRAY[taken_at] AS t FROM readings WHERE sensor IN (7, 2)) s JOIN offices f ON f.id = 1 ORDER BY rank() OVER ();
SELECT id, (SELECT max(taken_at) FROM readings WHERE sensor = f.id), (SELECT max(uptime) FROM devices WHERE customer_id = f.id) FROM offices f;

-- case: qualified-names-and-aliases
SELECT public.offices.id, scott.dept.name FROM public.offices FULL JOIN scott.dept ON scott.dept.deptno = public.offices.id;
SELECT x.a, y.* FROM (offices JOIN tab1 ON id = c1) x (a, b) JOIN tab2 y (k) ON y.k = x.b;
SELECT public.customer_totals.id FROM public.customer_totals WHERE spent > 5000;

-- case: records-and-functions-in-from
SELECT r, key FROM (SELECT ROW(id, city) AS r, id FROM offices) s JOIN customers c USING (id), jsonb_each(nullif(profile, 'null')) WHERE id < 6;
SELECT count(*) FROM offices TABLESAMPLE BERNOULLI (100), devices;

-- case: parentheses-that-the-deparser-drops
SELECT (id > 3 OR staff > 9) IN (true), (CASE WHEN id > 2 THEN ARRAY[id] END)[1], -(-id), (-5)::text, (NOT id = 1) IS NULL FROM offices ORDER BY 3;
SELECT (placed_at AT TIME ZONE 'utc')::date, (id > 1 AND id < 5)::int, extract('year' FROM placed_at), char 'abc', interval '1' day FROM orders WHERE id < 9;

-- case: one-shape-many-literals
-- ordered
SELECT id, city FROM offices ORDER BY 1 LIMIT 3;
-- ordered
SELECT id, city FROM offices ORDER BY 2 LIMIT 0;
SELECT id % 3, count(*), 'abcdef'::varchar(2) FROM offices GROUP BY id % 3;
SELECT id % 4, count(*), 'abcdef'::varchar(3) FROM offices GROUP BY id % 4;
SELECT id % 4, count(*), 'abcdef'::varchar(3) FROM offices GROUP BY id % 5;
SELECT -2147483648, 2147483648, 2147483647 FROM offices;

-- case: escaped-strings
SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT attempts, 'a\'b\\' FROM logins WHERE email = 'o\'hara@example.com';
SELECT count(*), 'one'
  ' two' FROM logins WHERE email <> 'x\'; --';

-- case: exact-variances
SELECT variance(balance), stddev(balance), stddev_pop(tier), var_pop(id), avg(tier), avg(id::real) FROM customers;
SELECT sensor, stddev(energy), variance(energy), avg(energy) FROM readings GROUP BY sensor;
SELECT id, variance(staff), var_pop(staff), stddev(1) FROM offices GROUP BY id;

-- case: groups-without-rows
SELECT 1, count(*) FROM offices WHERE id < 0 GROUP BY 1;
SELECT count(*), sum(id) FROM offices WHERE id < 0 GROUP BY GROUPING SETS ((), (city));

-- case: recursion-and-shared-ctes
WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 5) SELECT i, count(*) FROM n JOIN orders ON id % 7 = i GROUP BY i;
WITH f AS (SELECT id, city FROM offices), unread AS (TABLE devices) SELECT * FROM f a JOIN f b USING (city) JOIN orders o ON o.id = a.id + b.id;

-- case: dependent-columns-in-using
SELECT a.id, tags FROM customers a JOIN products p USING (tags) GROUP BY a.id;
SELECT d.id, ports FROM devices d NATURAL JOIN (SELECT ports FROM devices) other GROUP BY 1;

-- case: a-subquery-written-twice
SELECT count(*) FROM offices GROUP BY coalesce(staff, (SELECT max(id) FROM reviews)) ORDER BY coalesce(staff, (SELECT max(id) FROM reviews));
SELECT DISTINCT sum((SELECT min(c1) FROM tab1)), (SELECT min(c1) FROM tab1) FROM offices ORDER BY sum((SELECT min(c1) FROM tab1));

-- case: whole-rows-of-views-and-beside-functions
SELECT v, v::text, (v).id, f.id FROM offices f LEFT JOIN customer_totals v ON v.id = f.id + 280;
SELECT ROW(f.*), f, * FROM offices f, unnest(ARRAY[1, 2]) g (k) WHERE g.k = f.id;

-- case: dependent-columns-behind-a-join-alias
SELECT j.id, j.tags FROM (customers JOIN tab1 ON c1 = id) j JOIN tab2 USING (c1) GROUP BY 1;

-- case: xml-names-its-elements-after-columns
SELECT xmlforest(id, f.city)::text, xmlelement(NAME office, xmlattributes(staff))::text, rank() OVER (ORDER BY id) FROM offices f;

-- case: equals-null
SET transform_null_equals = on;
SELECT id FROM offices WHERE region = NULL;

-- case: a-new-table-keeps-its-modifiers
CREATE TEMP TABLE copied AS SELECT total, ship_country, discount, "Nick Name", c.name FROM orders o JOIN customers c ON c.id = o.id;
SELECT format_type(atttypid, atttypmod), attcollation::regcollation::text FROM pg_attribute WHERE attrelid = 'copied'::regclass AND attnum > 0;

-- case: an-operator-of-the-users-in-any
BEGIN;
CREATE FUNCTION alike(bigint, bigint) RETURNS boolean LANGUAGE sql AS 'SELECT $1 = $2';
CREATE OPERATOR === (leftarg = bigint, rightarg = bigint, function = alike);
SELECT count(*) FROM customers WHERE id === ANY (SELECT generate_series(1, 9));
ROLLBACK;

-- case: union-all-in-from-stays-on-the-targets
SELECT k, count(*) FROM (SELECT id, tier AS k FROM customers WHERE id = 7 UNION ALL SELECT customer_id, 1 FROM orders) u GROUP BY k ORDER BY k;
SELECT * FROM (SELECT id, name FROM customers UNION ALL SELECT customer_id, 'order' FROM orders WHERE customer_id = 9) u WHERE id < 12 ORDER BY 1, 2 LIMIT 15;
SELECT count(*) FROM (SELECT id FROM customers UNION ALL SELECT 1 UNION ALL SELECT count(*) FROM orders) u;

-- case: a-recursive-cte-that-only-reads-itself
WITH RECURSIVE r AS (SELECT id FROM customers UNION ALL SELECT c.id FROM customers c JOIN r ON c.id = r.id + 1000)
SELECT count(*) FROM customers;

-- case: an-explicit-collation-outlasts-an-aggregate
SELECT max(email COLLATE "C") < max(name) FROM customers;

-- case: ordering-by-a-row
SELECT id FROM customers ORDER BY (country, tier, id) DESC NULLS LAST LIMIT 12;
SELECT sum(id) FROM (SELECT id FROM customers ORDER BY (country, id) NULLS FIRST LIMIT 7) s;

-- case: subqueries-that-distinct-needs-to-be-equal
SELECT string_agg(DISTINCT (SELECT min(name) FROM products) || tier, '' ORDER BY (SELECT min(name) FROM products) || tier) FROM customers;
SELECT DISTINCT tier, (SELECT size_band(max(id)::integer) FROM orders) FROM customers ORDER BY (SELECT size_band(max(id)::integer) FROM orders), 1;
SELECT DISTINCT ON ((SELECT size_band(max(id)::integer) FROM orders) || tier) tier FROM customers
ORDER BY (SELECT size_band(max(id)::integer) FROM orders) || tier, tier;
