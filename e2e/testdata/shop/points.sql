-- Settings that the router applies without home, and limits that it divides among the targets.

-- case: settings-of-a-transaction
SET TIME ZONE 'Asia/Tokyo';
BEGIN;
SET LOCAL TIME ZONE 'America/Lima';
SET LOCAL search_path = billing, public;
SELECT current_setting('TimeZone'), current_setting('search_path') FROM customers WHERE id = 1;
SELECT count(*) FROM invoices;
SAVEPOINT one;
SET LOCAL search_path = public;
SHOW TimeZone;
ROLLBACK TO one;
SHOW search_path;
COMMIT;
SELECT current_setting('TimeZone'), current_setting('search_path') FROM customers WHERE id = 1;
RESET TimeZone;

-- case: settings-that-last
BEGIN;
SET statement_timeout = '1h';
SET LOCAL statement_timeout = 7200000;
SET work_mem = '5MB';
SELECT current_setting('statement_timeout'), current_setting('work_mem') FROM customers WHERE id = 2;
COMMIT;
SELECT current_setting('statement_timeout'), current_setting('work_mem') FROM customers WHERE id = 2;
BEGIN;
SET work_mem = '6MB';
SELECT current_setting('work_mem') FROM customers WHERE id = 2;
ROLLBACK;
SHOW work_mem;
BEGIN;
SET work_mem = '7MB';
SELECT current_setting('work_mem') FROM notes LIMIT 1;
COMMIT;
SELECT current_setting('work_mem') FROM customers WHERE id = 2;
SET work_mem = 'much';
SET LOCAL work_mem = '8MB';
SHOW work_mem;
RESET ALL;

-- case: first-rows-that-one-target-has
-- ordered
SELECT id FROM readings ORDER BY day, id LIMIT 5 OFFSET 150;
-- ordered
SELECT id FROM readings ORDER BY day, id LIMIT 150;
-- ordered
SELECT id FROM orders ORDER BY id DESC LIMIT 10 OFFSET 200;
-- ordered
SELECT id FROM orders ORDER BY id LIMIT 900 OFFSET 200;
