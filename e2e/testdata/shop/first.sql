-- Targets send only their first rows or groups, and home finds gathered rows by a hash.

-- case: distinct-on-without-the-key
-- ordered
SELECT DISTINCT ON (status) status, id, total FROM orders ORDER BY status, total DESC NULLS LAST, id;
-- ordered
SELECT DISTINCT ON (ship_country, 1) status, ship_country, id FROM orders ORDER BY ship_country DESC, status, id LIMIT 7 OFFSET 2;
SELECT DISTINCT ON (status, ship_country) status, ship_country FROM orders ORDER BY status;
SELECT DISTINCT ON (id % 7) id % 7 FROM orders;
SELECT DISTINCT ON (status) id FROM orders ORDER BY status, id, status;
SELECT DISTINCT ON ((status, ship_country)) id FROM orders ORDER BY (status, ship_country), id;
SELECT count(*), sum(id) FROM (SELECT DISTINCT ON (lower(name)) id FROM customers ORDER BY lower(name), id) s;

-- case: first-groups
-- ordered
SELECT placed_at::date, count(*), round(avg(total), 2), coalesce(sum(total), 0) FROM orders GROUP BY 1 ORDER BY 1 DESC LIMIT 5 OFFSET 3;
SELECT status, ship_country, count(*) FROM orders GROUP BY 1, 2 ORDER BY status FETCH FIRST 2 ROWS WITH TIES;
-- ordered
SELECT id % 50, count(DISTINCT status) FROM orders GROUP BY 1 ORDER BY 1 LIMIT 4;
-- ordered
SELECT id % 50, count(*) FROM orders GROUP BY 1 HAVING sum(id) > 14500 ORDER BY 1 LIMIT 4;
-- ordered
SELECT id / 3, 6 / (count(*) - 1) FROM orders WHERE id BETWEEN 3 AND 299 GROUP BY 1 ORDER BY 1 LIMIT 20;
-- ordered
SELECT DISTINCT coupon FROM orders ORDER BY 1 NULLS FIRST LIMIT 3;
SELECT count(*) FROM (SELECT DISTINCT id % 100 FROM orders LIMIT 30) s;
SELECT status, count(*) FROM orders GROUP BY 1 ORDER BY 1 LIMIT 0;

-- case: subqueries-by-any-key
SELECT id, (SELECT count(*) FROM orders o WHERE o.total = c.balance) FROM customers c;
SELECT id, (SELECT max(o.id) FROM orders o WHERE o.id = c.tier * 1.00) FROM customers c;
SELECT id, (SELECT max(o.id) FROM orders o WHERE o.discount = c.tier + 4) FROM customers c;
SELECT id, (SELECT count(*) FROM orders o WHERE o.ship_country = c.country) FROM customers c;
SELECT id, (SELECT count(*) FROM orders o WHERE o.total = c.name::numeric AND false) FROM customers c;
SET DateStyle = 'SQL, DMY';
SELECT id, (SELECT count(*) FROM orders b WHERE b.placed_at = a.placed_at + interval '1 day'),
       (SELECT count(*) FROM orders b WHERE b.ship_time = a.ship_time) FROM orders a WHERE id < 200;
SELECT id, (SELECT count(*) FROM reviews b WHERE b.score = a.score) FROM reviews a WHERE id < 100;
