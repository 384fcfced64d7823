-- The views that show the layout to anyone.

CREATE OR REPLACE VIEW shunt.targets AS
SELECT name, number, address AS conninfo FROM shunt.target;

CREATE OR REPLACE VIEW shunt.mappings AS
SELECT schema_name AS object_owner, object_name, target FROM shunt.rule;

CREATE OR REPLACE VIEW shunt.partitions AS
SELECT v.schema_name AS object_owner, v.object_name, d.method, v.key, d.id AS colocation,
       p.number AS partition, p.target, p.modulus, p.remainder, p.bound
FROM shunt.division v
JOIN shunt.distribution d ON d.id = v.distribution
JOIN shunt.partition p ON p.distribution = d.id;

CREATE OR REPLACE VIEW shunt.placements AS
SELECT p.schema_name AS object_owner, p.object_name, p.kind, h.target, h.state
FROM shunt.placement p, jsonb_to_recordset(p.holders) h (target text, state text);

CREATE OR REPLACE VIEW shunt.accepted_mappings AS
SELECT schema_name AS object_owner, router_id, accepted_at FROM shunt.acceptance;

GRANT SELECT ON shunt.targets, shunt.mappings, shunt.partitions, shunt.placements, shunt.accepted_mappings TO PUBLIC;
