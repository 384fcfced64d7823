-- Guards keep a twin at home from passing for its rows. Fences keep stale routers off a target.
--
-- Both stop reads by extended statistics on a call of an IMMUTABLE function, which the planner
-- evaluates whenever it plans a scan of the table. Both stop writes by a statement trigger.

-- The SQLSTATE to raise. EXCEPTION WHEN OTHERS would swallow the proper one and go on to a wrong answer,
-- so a router's session gets one that it does not catch, and the router puts the proper one back.
CREATE OR REPLACE FUNCTION shunt.uncaught(condition text) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN current_setting('shunt.layout_version', true) <> '' THEN 'assert_failure' ELSE condition END;

-- ANALYZE, VACUUM FULL and REINDEX evaluate the same expressions as the planner, and must not fail.
CREATE OR REPLACE FUNCTION shunt.under_maintenance(relation regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    RETURN EXISTS (SELECT FROM unnest('{ANALYZE,CLUSTER,CREATE INDEX}'::text[]) command, pg_stat_get_progress_info(command) p
                   WHERE p.pid = pg_backend_pid() AND coalesce(p.relid = relation, true)); -- relid may be hidden from this role
END
$$;

CREATE OR REPLACE FUNCTION shunt.guard(twin regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    place record;
BEGIN
    IF current_setting('shunt.pass_guards', true) = 'on' OR shunt.under_maintenance(twin) THEN
        RETURN true;
    END IF;
    SELECT n.nspname, c.relname, (SELECT enabled FROM shunt.installation),
           string_agg(h.target, ', ' ORDER BY h.target) FILTER (WHERE h.state = 'current') AS serving,
           string_agg(h.target, ', ' ORDER BY h.target) FILTER (WHERE h.state = 'kept') AS keeping
    INTO place
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN shunt.placement p ON (p.schema_name, p.object_name) = (n.nspname, c.relname) AND p.kind <> 'function'
    LEFT JOIN jsonb_to_recordset(p.holders) h (target text, state text) ON true
    WHERE c.oid = twin
    GROUP BY 1, 2;
    RAISE EXCEPTION USING ERRCODE = shunt.uncaught('feature_not_supported'), CONSTRAINT = 'shunt_twin',
        SCHEMA = coalesce(place.nspname, ''), TABLE = coalesce(place.relname, ''),
        MESSAGE = format('the rows of %s are on %s, not at home', twin, coalesce(place.serving, place.keeping, 'a target')),
        HINT = CASE
            WHEN place.keeping IS NOT NULL THEN
                'Its mapping was removed. Place it there again with shunt.add_mapping or shunt.distribute_table.'
            WHEN place.serving IS NULL THEN
                'No mapping has this name. If it was renamed at home, rename it back.'
            WHEN NOT place.enabled THEN
                'Routing is off. Run CALL shunt.enable_routing().'
            ELSE
                'Name it in a statement sent through the router. A function, trigger or DO block at home cannot reach it, '
                'unless shunt.add_mapping maps the function to its target.'
        END;
END
$$;

CREATE OR REPLACE FUNCTION shunt.guard_writes() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- A cached plan could keep the result of the IMMUTABLE call.
    EXECUTE 'SELECT shunt.guard($1)' USING TG_RELID;
    RETURN NULL;
END
$$;

-- Drops the statistics objects of a relation whose names start with prefix.
CREATE OR REPLACE FUNCTION shunt.drop_plan_check(relation regclass, prefix text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN SELECT format('DROP STATISTICS %s.%I', stxnamespace::regnamespace, stxname)
                     FROM pg_statistic_ext WHERE stxrelid = relation AND starts_with(stxname, prefix) LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- Has the planner evaluate expression whenever it plans a scan of relation.
CREATE OR REPLACE FUNCTION shunt.set_plan_check(relation regclass, prefix text, expression text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A twin that was dumped by itself restores with an error that quotes this name.
    advice text := CASE prefix WHEN 'shunt_twin_' THEN ' has no rows: dump through the router' ELSE '' END;
    statistics text := (SELECT format('%s.%I', relnamespace::regnamespace, prefix || left(md5(gen_random_uuid()::text), 12) || advice)
                        FROM pg_class WHERE oid = relation);
BEGIN
    PERFORM shunt.drop_plan_check(relation, prefix);
    EXECUTE format('CREATE STATISTICS %s ON (%s) FROM %s', statistics, expression, relation);
    EXECUTE format('ALTER STATISTICS %s SET STATISTICS 0', statistics);
    PERFORM shunt.set_owner('STATISTICS ' || statistics, n.nspname, pg_get_userbyid(c.relowner))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = relation;
END
$$;

CREATE OR REPLACE FUNCTION shunt.set_guards(twin regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.set_plan_check(twin, 'shunt_twin_', format('shunt.guard(%L)', twin));
    EXECUTE format('CREATE OR REPLACE TRIGGER shunt_twin BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
                   'FOR EACH STATEMENT EXECUTE FUNCTION shunt.guard_writes()', twin);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER shunt_twin', twin);
END
$$;

-- Fails if this connection belongs to a router that has not seen the given change.
-- It runs whenever a table that has moved is planned, so it names schemas rather than pay for setting the search path.
CREATE OR REPLACE FUNCTION shunt.fence(relation regclass, change bigint) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE
AS $$
BEGIN
    IF pg_catalog.current_setting('shunt.layout_version', true) OPERATOR(pg_catalog.<>) ''
       AND pg_catalog.current_setting('shunt.layout_version', true)::bigint OPERATOR(pg_catalog.<) change THEN
        RAISE EXCEPTION USING ERRCODE = shunt.uncaught('serialization_failure'), CONSTRAINT = 'shunt_layout_version',
            MESSAGE = pg_catalog.format('the placement of %s changed after this statement was planned', relation),
            HINT = 'Retry the transaction.';
    END IF;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION shunt.fence_writes() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE 'SELECT shunt.fence($1, $2)' USING TG_RELID, TG_ARGV[0]::bigint;
    RETURN NULL;
END
$$;

-- Waits for the table's writers, and holds new ones off until the transaction ends.
DROP FUNCTION IF EXISTS shunt.set_fence(regclass, bigint, boolean);
CREATE OR REPLACE FUNCTION shunt.set_fence(relation regclass, change bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE TRIGGER shunt_fence BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %1$s FOR EACH STATEMENT '
                   'WHEN (nullif(current_setting(''shunt.layout_version'', true), '''')::bigint < %2$s) '
                   'EXECUTE FUNCTION shunt.fence_writes(%2$s)', relation, change);
    EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER shunt_fence', relation);
END
$$;

-- Renews the guards of a twin after DDL that disabled one, or left it in another schema or with another owner.
CREATE OR REPLACE FUNCTION shunt.keep_guards(twin regclass) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT shunt.set_guards(twin) FROM pg_class c
    WHERE c.oid = twin AND (shunt.guard_count(twin) < 2 OR EXISTS (
        SELECT FROM pg_statistic_ext s
        WHERE s.stxrelid = twin AND starts_with(s.stxname, 'shunt_twin_') AND (s.stxnamespace, s.stxowner) <> (c.relnamespace, c.relowner)));
END;

-- Drops the copies of guards that LIKE has given to the caller's tables.
CREATE OR REPLACE FUNCTION shunt.drop_copied_guards() RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT shunt.drop_plan_check(s.stxrelid, s.stxname)
    FROM pg_depend d JOIN pg_statistic_ext s ON (d.classid, d.objid) = ('pg_statistic_ext'::regclass, s.oid)
    WHERE (d.refclassid, d.refobjid) = ('pg_proc'::regclass, 'shunt.guard(regclass)'::regprocedure)
      AND NOT starts_with(s.stxname, 'shunt_twin_') AND pg_has_role(s.stxowner, 'USAGE') AND NOT pg_is_other_temp_schema(s.stxnamespace);
END;
