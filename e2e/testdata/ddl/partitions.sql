-- Run in this order, over readings in any layout.

-- case: rows reach their partitions
INSERT INTO readings (sensor, day) VALUES (7, 3), (8, 13);
INSERT INTO readings (sensor, day) VALUES (7, 30);
UPDATE readings SET day = 15 WHERE sensor = 7;
TABLE late_all;
SELECT count(*) FROM ONLY readings;
COPY readings TO STDOUT;

-- case: a change of the parent reaches them
ALTER TABLE readings ADD value numeric DEFAULT 1.5, ADD n serial, ADD CHECK (id > 0);
ALTER TABLE readings RENAME value TO level;
ALTER TABLE readings ALTER level TYPE integer USING level * 2, ALTER sensor TYPE bigint, ALTER level SET NOT NULL;
ALTER TABLE readings RENAME CONSTRAINT readings_id_check TO positive;
ALTER TABLE readings ADD UNIQUE (sensor, day, id);
CREATE INDEX by_level ON readings (level);
DROP INDEX readings_id_idx;
SELECT count(DISTINCT n), sum(level) FROM readings;
ALTER TABLE readings DROP n, DROP CONSTRAINT positive;

-- case: partitions come and go
BEGIN;
CREATE TABLE next PARTITION OF readings FOR VALUES FROM (20) TO (30);
INSERT INTO readings (sensor, day) VALUES (1, 21), (2, 22), (3, 23);
COMMIT;
CREATE TABLE loaded (LIKE readings INCLUDING CONSTRAINTS);
INSERT INTO loaded SELECT n, n, 35, 0 FROM generate_series(1, 6) n;
ALTER TABLE readings ATTACH PARTITION loaded FOR VALUES FROM (30) TO (40);
ALTER TABLE readings DETACH PARTITION early;
DROP TABLE late;
ANALYZE readings;
TABLE readings;
TABLE early;
SELECT * FROM readings WHERE sensor = 4;
TRUNCATE readings;
TABLE loaded;
