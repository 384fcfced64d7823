-- Each target is sent only its own keys of a list.

-- case: lists-of-keys
SELECT id FROM customers WHERE id IN (1, 2, -3, 4.0, 5.5, '6', 7::int2, 8, 9, 10, 3000000000);
SELECT id FROM customers WHERE NOT id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10) AND id < 15;
SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND o.customer_id IN (1, 2, 3, 4, 5, 6, 7, 8, 9) WHERE c.id < 12;
SELECT c.id, r.id FROM customers c JOIN reviews r ON r.customer_id = c.id WHERE c.id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
SELECT c.id, r.id FROM customers c LEFT JOIN reviews r ON r.customer_id = c.id AND c.id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10) WHERE c.id < 20;
SELECT c.id, r.id FROM customers c JOIN reviews r ON r.customer_id = c.id WHERE c.id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10) OR r.product_id = 3;
-- params: ["1", "2", "3", "4", "5", "6", "7", "8", null]
SELECT id, $2::bigint FROM customers WHERE id IN ($1, $2, $3, $4, $5, $6, $7, $8, $9) ORDER BY name, id LIMIT 5;
BEGIN;
UPDATE customers SET tier = 9 WHERE id IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10) RETURNING id;
DELETE FROM order_items WHERE customer_id = ANY ('{1,2,3,4,NULL}');
ROLLBACK;

-- case: arrays-of-keys
-- params: ["{1,2,3,4,NULL,5}"]
SELECT id FROM customers WHERE id < 9 AND (NOT id = ANY ($1) OR id = 8);
-- params: ["{5,4,3,2,1}"]
SELECT id, array_position($1, id) FROM customers WHERE id = ANY ($1);
-- params: ["{5,4,3,2,1}"]
SELECT c.id, r.id FROM customers c JOIN reviews r ON r.product_id = c.id WHERE c.id = ANY ($1) AND r.product_id = ANY ($1);
-- params: ["{{1,2},{3,4}}"]
SELECT id FROM customers WHERE id = ANY ($1);
BEGIN;
INSERT INTO logins (email) VALUES ('a"b'), ('c\d'), ('NULL'), (''), ('it''s'), ('e, f');
SELECT email FROM logins WHERE email = ANY ('{"a\"b","c\\d","NULL","",it''s,"e, f"}');
ROLLBACK;
