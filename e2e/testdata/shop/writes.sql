-- Writes that span targets, beyond the shop's own cases.

-- case: returning-follows-values
BEGIN;
-- ordered
INSERT INTO customers (id, name) VALUES (9005, 'e'), (9001, 'a'), (9004, 'd'), (9002, 'b'), (9003, 'c'), (9000 + 6, 'f') RETURNING id, name;
-- ordered
INSERT INTO logins (email) SELECT 'u' || id FROM customers WHERE id < 5 ORDER BY id DESC LIMIT 9 RETURNING email;
-- ordered
INSERT INTO events (seq, kind) VALUES (9003, 'c'), (9001, 'a'), (9002, 'b'), (9000, 'z') RETURNING seq;
ROLLBACK;

-- case: keys-that-must-be-looked-up
BEGIN;
INSERT INTO orders (customer_id, id, status) VALUES ((SELECT id FROM customers WHERE email = 'user5@example.com'), 9001, 'paid') RETURNING *;
-- params: ["{9001,9002,9003}", "{a,b,c}"]
INSERT INTO customers (id, name) SELECT * FROM unnest($1::bigint[], $2::text[]);
INSERT INTO offices (id, city) SELECT id + 9000, city FROM offices UNION ALL SELECT 9999, 'Nuuk';
INSERT INTO orders (customer_id, status) SELECT DISTINCT customer_id, 'paid'::order_status FROM orders WHERE id < 9 RETURNING customer_id, status;
SELECT name FROM customers WHERE id = 9002;
SELECT count(*) FROM offices WHERE region IS NULL;
ROLLBACK;

-- case: functions-that-only-home-has
BEGIN;
UPDATE orders SET coupon = size_band(total) WHERE size_band(total) <> 'large' AND id < 60 RETURNING id, coupon;
DELETE FROM reviews WHERE size_band(id) = 'small' RETURNING id, size_band(stars);
INSERT INTO logins (email, attempts) VALUES ('a', 1), ('b', 400), ('c', 70) RETURNING email, size_band(attempts);
ROLLBACK;

-- case: copies-get-one-value
BEGIN;
UPDATE products SET name = gen_random_uuid(), weight = random() WHERE random() < 2 AND id < 30;
INSERT INTO products (sku, name, price) SELECT 'S' || id, clock_timestamp(), random() * 9 FROM offices;
INSERT INTO countries VALUES ('ZZ', gen_random_uuid(), now(), 1);
SELECT count(DISTINCT (p.id, p.name, p.weight)) = count(DISTINCT p.id) FROM order_items i JOIN products p ON p.id = i.product_id;
SELECT count(DISTINCT (SELECT md5(string_agg(p::text, '' ORDER BY id)) || (SELECT k::text FROM countries k WHERE code = 'ZZ') FROM products p)) FROM customers;
UPDATE countries k SET vat = n FROM (SELECT country, count(*) % 50 AS n FROM customers GROUP BY 1) c WHERE c.country = k.code RETURNING code, vat;
ROLLBACK;

-- case: a-cte-does-not-see-its-own-changes
BEGIN;
WITH gone AS (DELETE FROM reviews WHERE id < 9 RETURNING id) SELECT (SELECT count(*) FROM gone), count(*) FROM reviews;
WITH gone AS (DELETE FROM orders WHERE id < 9 RETURNING id) SELECT count(*) FROM order_items;
WITH changed AS (UPDATE logins SET attempts = 9 WHERE email = 'new' RETURNING 1)
INSERT INTO logins (email) SELECT 'new' WHERE NOT EXISTS (TABLE changed) RETURNING email;
WITH c AS (INSERT INTO customers (id, name) VALUES (9001, 'a'), (9002, 'b') RETURNING id),
     n AS (INSERT INTO notes (id, customer_id) SELECT id, id FROM c)
INSERT INTO orders (customer_id, id) SELECT id, 1 FROM c RETURNING customer_id;
SELECT count(*) FROM notes;
ROLLBACK;

-- case: moving-rows
BEGIN;
UPDATE offices SET region = CASE region WHEN 'eu' THEN 'us' WHEN 'us' THEN 'apac' END, staff = DEFAULT WHERE id < 9 RETURNING *;
UPDATE order_items SET customer_id = 7, order_id = 4, line = line + 50 + order_id * 9 WHERE order_id < 4 RETURNING amount;
UPDATE customers SET id = 42, tier = 1 WHERE id = 42;
SELECT id FROM offices WHERE region = 'apac';
UPDATE logins SET email = 'user2@example.com' WHERE email LIKE 'user1%';
ROLLBACK;

-- case: merge-from-tables
BEGIN;
MERGE INTO customers c USING notes n ON c.id = n.id + 280 AND false WHEN MATCHED THEN DELETE;
MERGE INTO customers c USING tab2 s ON c.id = s.c1 WHEN MATCHED THEN UPDATE SET email = c2 WHEN NOT MATCHED THEN INSERT (id, name) VALUES (c1, 'x');
MERGE INTO orders o USING customers c ON o.customer_id = c.id AND o.id = 9001 WHEN NOT MATCHED AND c.id < 9 THEN INSERT (customer_id, id) VALUES (c.id, 9001);
MERGE INTO tab_dup d USING (SELECT id, city FROM offices) f ON c1 = id WHEN MATCHED THEN UPDATE SET c2 = city WHEN NOT MATCHED THEN INSERT VALUES (id, city);
SELECT customer_id FROM orders WHERE id = 9001;
TABLE tab_dup;
ROLLBACK;

-- case: where-current-of-several-targets
BEGIN;
DECLARE c CURSOR FOR SELECT id FROM offices ORDER BY id FOR UPDATE;
FETCH 2 c;
UPDATE offices SET staff = 999 WHERE CURRENT OF c RETURNING id;
FETCH c;
DELETE FROM offices WHERE CURRENT OF c RETURNING id;
SELECT id, staff FROM offices;
MOVE ALL c;
DELETE FROM offices WHERE CURRENT OF c;
ROLLBACK;

-- case: insert-select-from-elsewhere-takes-a-targets-sequence
BEGIN;
INSERT INTO billing.payments (invoice_id, amount) SELECT (SELECT min(id) FROM billing.invoices), total FROM orders WHERE id < 5 AND total > 0 RETURNING amount;
INSERT INTO billing.payments (invoice_id, amount) SELECT DISTINCT (SELECT min(id) FROM billing.invoices), tier + 1 FROM customers WHERE tier > 0;
ROLLBACK;

-- case: a-sequence-is-set-from-an-aggregate
SELECT setval(pg_get_serial_sequence('customers', 'id'), max(id) + 900000) FROM customers;

-- case: an-intervals-fields-decide-how-it-is-read
BEGIN;
ALTER TABLE reviews ADD lasted interval day;
UPDATE reviews SET (lasted, product_id) = ('5', product_id % 7 + 1) WHERE id < 4 RETURNING id, lasted;
ROLLBACK;
