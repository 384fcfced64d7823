-- Cursors, beyond moving about.

-- case: listed
BEGIN;
DECLARE several SCROLL CURSOR WITH HOLD FOR SELECT id FROM orders ORDER BY id;
DECLARE one BINARY NO SCROLL CURSOR FOR SELECT * FROM tab1;
DECLARE finished NO SCROLL CURSOR FOR SELECT count(*) FROM orders;
DECLARE one CURSOR FOR SELECT 1;
ROLLBACK;
BEGIN;
DECLARE several SCROLL CURSOR WITH HOLD FOR SELECT id FROM orders ORDER BY id;
DECLARE one BINARY NO SCROLL CURSOR FOR SELECT * FROM tab1;
DECLARE finished NO SCROLL CURSOR FOR SELECT count(*) FROM orders;
SELECT name, statement, is_holdable, is_binary, is_scrollable FROM pg_cursors WHERE name <> '';
COMMIT;
SELECT name FROM pg_cursors WHERE name <> '';
CLOSE several;
SELECT name FROM pg_cursors WHERE name <> '';

-- case: savepoints
BEGIN;
DECLARE early CURSOR FOR SELECT id FROM orders ORDER BY id;
SAVEPOINT s;
DECLARE late CURSOR FOR SELECT id FROM orders ORDER BY id;
FETCH early;
ROLLBACK TO s;
FETCH early;
FETCH late;
ROLLBACK TO s;
FETCH 2 early;
COMMIT;

-- case: held-on-one-target
DECLARE kept CURSOR WITH HOLD FOR SELECT c1 FROM tab1 ORDER BY c1;
FETCH kept;
BEGIN;
DECLARE lost CURSOR WITH HOLD FOR SELECT c1 FROM tab2;
ROLLBACK;
FETCH lost;
FETCH kept;
CLOSE ALL;
FETCH kept;

-- case: settings-change-between-fetches
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT placed_at, status, ARRAY[status] FROM orders ORDER BY id;
FETCH c;
SET LOCAL TIME ZONE 'Asia/Tokyo';
SET LOCAL DateStyle = 'German';
FETCH c;
FETCH PRIOR c;
DECLARE d CURSOR FOR SELECT placed_at FROM orders ORDER BY id;
FETCH d;
COMMIT;

-- case: error-at-fetch
BEGIN;
DECLARE c CURSOR FOR SELECT 1 / (id - 7) FROM orders ORDER BY 1;
FETCH c;
ROLLBACK;

-- case: update-where-current-of
BEGIN;
DECLARE c CURSOR FOR SELECT c1 FROM tab1 WHERE c1 = 4 FOR UPDATE;
FETCH c;
UPDATE tab1 SET c2 = 'here' WHERE CURRENT OF c;
SELECT * FROM tab1;
ROLLBACK;

-- case: a-default-cursor-over-groups-scrolls
BEGIN;
DECLARE c CURSOR FOR SELECT country, count(*) FROM customers GROUP BY 1 ORDER BY 1;
FETCH 3 c;
FETCH BACKWARD 2 c;
ROLLBACK;
