-- The views that show the layout to anyone.

CREATE OR REPLACE VIEW shunt.targets AS
SELECT name, number, address AS conninfo FROM shunt.target;

CREATE OR REPLACE VIEW shunt.mappings AS
SELECT schema_name AS object_owner, object_name, target FROM shunt.rule;

CREATE OR REPLACE VIEW shunt.partitions AS
SELECT v.schema_name AS object_owner, v.object_name, d.method, v.key, d.id AS colocation,
       p.number AS partition, p.target, p.modulus, p.remainder, p.bound, s.rows, s.bytes
FROM shunt.division v
JOIN shunt.distribution d ON d.id = v.distribution
JOIN shunt.partition p ON p.distribution = d.id
LEFT JOIN shunt.partition_size s ON (s.twin, s.partition) = (shunt.find_relation(v.schema_name, v.object_name), p.number);

CREATE OR REPLACE VIEW shunt.placements AS
SELECT p.schema_name AS object_owner, p.object_name, p.kind, h.target, h.state
FROM shunt.placement p, jsonb_to_recordset(p.holders) h (target text, state text);

CREATE OR REPLACE VIEW shunt.moves AS
SELECT m.id, p.tables, p.sources, p.targets, p.online,
       CASE WHEN m.ended OR NOT shunt.holds_lock(m.keeper, shunt.keeper_lock()) THEN 'tidying' ELSE p.phase END AS phase,
       p.rows_copied, p.rows_total, p.rows_per_second, p.seconds_left * interval '1 s' AS time_left, m.started_at
FROM shunt.move m, jsonb_to_record(m.progress) p (tables text[], sources text[], targets text[], online boolean, phase text,
                                                  rows_copied bigint, rows_total bigint, rows_per_second bigint, seconds_left integer);

CREATE OR REPLACE VIEW shunt.accepted_mappings AS
SELECT schema_name AS object_owner, router_id, accepted_at FROM shunt.acceptance;

GRANT SELECT ON shunt.targets, shunt.mappings, shunt.partitions, shunt.placements, shunt.moves, shunt.accepted_mappings TO PUBLIC;
