-- Lets a router notice DDL that did not pass through it.
--
-- Any change to a catalog row gives it a new xmin. VACUUM and ANALYZE update in place, and so do not count.

-- A value that changes with the functions, operators, types and collations that are not temporary.
CREATE OR REPLACE FUNCTION shunt.object_fingerprint() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
WITH lasting AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_')
SELECT count(*) || ' ' || sum(hashtext(version::text))
FROM (SELECT xmin FROM pg_namespace WHERE oid IN (TABLE lasting)
      UNION ALL SELECT xmin FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (TABLE lasting)
      UNION ALL SELECT xmin FROM pg_type WHERE oid >= 16384 AND typnamespace IN (TABLE lasting)
      UNION ALL SELECT xmin FROM pg_operator WHERE oid >= 16384 AND oprnamespace IN (TABLE lasting)
      UNION ALL SELECT xmin FROM pg_collation WHERE oid >= 16384 AND collnamespace IN (TABLE lasting)
      UNION ALL SELECT xmin FROM pg_constraint WHERE contypid > 0 AND connamespace IN (TABLE lasting)
      UNION ALL SELECT xmin FROM pg_enum) rows (version)
$$;

-- A value that also changes with relations, privileges and roles.
CREATE OR REPLACE FUNCTION shunt.fingerprint() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET jit = off SET max_parallel_workers_per_gather = 0
AS $$
WITH temporary AS (SELECT oid FROM pg_class WHERE relpersistence = 't')
SELECT concat_ws(' ', shunt.object_fingerprint(), count(*), sum(hashtext(version::text)),
                 (SELECT sum(hashtext(r::text)) FROM pg_roles r))
FROM (SELECT xmin, oid FROM pg_class
      UNION ALL SELECT xmin, attrelid FROM pg_attribute WHERE attnum > 0 AND attrelid >= 16384
      UNION ALL SELECT xmin, adrelid FROM pg_attrdef
      UNION ALL SELECT xmin, conrelid FROM pg_constraint WHERE conrelid > 0
      UNION ALL SELECT xmin, indrelid FROM pg_index
      UNION ALL SELECT xmin, inhrelid FROM pg_inherits
      UNION ALL SELECT xmin, tgrelid FROM pg_trigger
      UNION ALL SELECT xmin, polrelid FROM pg_policy
      UNION ALL SELECT xmin, ev_class FROM pg_rewrite
      UNION ALL SELECT xmin, stxrelid FROM pg_statistic_ext
      UNION ALL SELECT xmin, 0 FROM pg_cast
      UNION ALL SELECT xmin, 0 FROM pg_auth_members
      UNION ALL SELECT xmin, 0 FROM pg_db_role_setting
      UNION ALL SELECT xmin, 0 FROM pg_database WHERE datname = current_database()) rows (version, relation)
WHERE relation NOT IN (TABLE temporary)
$$;
