-- What the router calls in each database to switch a layout while it is in use. All of it runs with the caller's rights.

-- Stops the reads of routers that have not seen a change. The planner makes the check, so a prepared statement pays nothing.
-- The caller holds ACCESS EXCLUSIVE, without which a statement could be planned before the fence and take its snapshot after it.
CREATE OR REPLACE FUNCTION shunt.fence_reads(relation regclass, change bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statistics text := 'shunt.shunt_fence_' || left(md5(gen_random_uuid()::text), 12); -- out of the way of the table's DDL
BEGIN
    PERFORM shunt.drop_plan_check(relation, 'shunt_fence_');
    EXECUTE format('CREATE STATISTICS %1$s ON (shunt.fence(%2$L, %3$s)) FROM %2$s; ALTER STATISTICS %1$s SET STATISTICS 0', statistics, relation, change);
END
$$;

-- Makes a twin an ordinary table again.
CREATE OR REPLACE FUNCTION shunt.drop_guards(twin regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.drop_plan_check(twin, 'shunt_twin_');
    EXECUTE format('DROP TRIGGER IF EXISTS shunt_twin ON %s', twin);
END
$$;

-- The oldest transaction but the caller's that has a lock which one of the wanted locks would wait for, or NULL.
-- One that has done nothing for idle_limit is ended first, if the caller may do that.
CREATE OR REPLACE FUNCTION shunt.oldest_blocker(wanted jsonb, own_name text, idle_limit interval) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
    blocker record;
BEGIN
    PERFORM pg_stat_clear_snapshot();
    FOR blocker IN
        SELECT DISTINCT a.pid, clock_timestamp() - a.xact_start AS age,
               (a.wait_event = 'ClientRead' OR a.wait_event_type = 'Lock') AND a.state_change < clock_timestamp() - idle_limit
                   AND a.application_name <> 'pg_dump' AND a.pid NOT IN (SELECT pid FROM pg_stat_progress_copy) AS stuck
        FROM jsonb_to_recordset(wanted) w (relation text, readers boolean)
        JOIN pg_locks l ON l.relation = to_regclass(w.relation) AND l.granted AND (w.readers OR l.mode <> 'AccessShareLock')
        JOIN pg_stat_activity a ON (a.pid, a.datid, a.datname) = (l.pid, l.database, current_database())
        WHERE a.pid <> pg_backend_pid() AND a.application_name <> own_name AND a.backend_type = 'client backend' AND a.xact_start IS NOT NULL
        ORDER BY age DESC
    LOOP
        BEGIN
            CONTINUE WHEN CASE WHEN blocker.stuck THEN pg_terminate_backend(blocker.pid) END;
        EXCEPTION WHEN insufficient_privilege THEN
        END;
        RETURN jsonb_build_object('process', blocker.pid, 'age', (extract(epoch FROM blocker.age) * 1e9)::bigint);
    END LOOP;
    RETURN NULL;
END
$$;

-- Lets this transaction add and delete rows of tables that are in use without firing their triggers, checks and cascades.
CREATE OR REPLACE FUNCTION shunt.silence(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    t record;
BEGIN
    SELECT tgname, tgrelid::regclass, tgenabled INTO t FROM pg_trigger
    WHERE tgrelid = ANY (tables) AND tgname NOT IN ('shunt_twin', 'shunt_fence') AND tgenabled <> 'D' AND tgtype & (4 | 8) <> 0
    ORDER BY tgenabled = 'O' LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    ELSIF t.tgenabled <> 'O' THEN
        PERFORM shunt.fail('0A000', format('trigger "%s" of %s would fire for the rows that move', t.tgname, t.tgrelid),
            format('Run ALTER TABLE %s ENABLE TRIGGER %I before the move, so that it no longer fires for a replica.', t.tgrelid, t.tgname));
    ELSIF NOT has_parameter_privilege('session_replication_role', 'SET') THEN
        PERFORM shunt.fail('42501', format('role "%s" cannot move rows of %s without firing its triggers and foreign keys', current_user, t.tgrelid),
            format('In that database, run GRANT SET ON PARAMETER session_replication_role TO %I.', current_user));
    END IF;
    PERFORM set_config('session_replication_role', 'replica', true);
END
$$;

-- The columns that tell a table's rows apart in its logical changes, each with its index's equality.
-- That is none under REPLICA IDENTITY FULL with no key, and NULL if the changes do not say which row they concern.
CREATE OR REPLACE FUNCTION shunt.row_key(relation regclass) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT coalesce((
    SELECT jsonb_agg(jsonb_build_object('column', a.attname, 'equals', format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname)))
    FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) n
    JOIN pg_opclass k ON k.oid = i.indclass[n]
    JOIN pg_amop m ON (m.amopfamily, m.amoplefttype, m.amoprighttype, m.amopstrategy) = (k.opcfamily, k.opcintype, k.opcintype, 3)
    JOIN pg_operator o ON o.oid = m.amopopr
    JOIN pg_attribute a ON (a.attrelid, a.attnum) = (relation, i.indkey[n]) AND a.attnotnull AND a.attgenerated = ''
    WHERE i.indrelid = relation AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
      AND CASE c.relreplident WHEN 'd' THEN i.indisprimary AND i.indimmediate WHEN 'i' THEN i.indisreplident ELSE c.relreplident = 'f' END
    GROUP BY i.indexrelid, i.indnkeyatts HAVING count(*) = i.indnkeyatts ORDER BY i.indnkeyatts, i.indexrelid LIMIT 1
), CASE WHEN c.relreplident = 'f' AND c.relnatts > 0 THEN '[]'::jsonb END)
FROM pg_class c
WHERE c.oid = relation AND (c.relreplident <> 'f' OR NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relation AND attgenerated = 'v'))
$$;

-- What keeps this database's changes from being followed under the session's login, with a way out, or NULL.
CREATE OR REPLACE FUNCTION shunt.decoding_fault() RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT jsonb_build_object('cause', cause, 'remedy', remedy)
FROM pg_roles r, LATERAL (VALUES
    (current_setting('wal_level') <> 'logical', format('its wal_level is %s', current_setting('wal_level')),
     'On its server, run ALTER SYSTEM SET wal_level = logical and restart it'),
    ((SELECT count(*) FROM pg_replication_slots) >= current_setting('max_replication_slots')::integer, 'it has no free replication slot',
     'Raise max_replication_slots on its server'),
    ((SELECT count(*) FROM pg_stat_replication) >= current_setting('max_wal_senders')::integer, 'it has no free WAL sender',
     'Raise max_wal_senders on its server'),
    (NOT r.rolsuper AND NOT r.rolreplication, format('the login "%s" lacks REPLICATION', r.rolname), format('There, run ALTER ROLE %I REPLICATION', r.rolname))
) f (applies, cause, remedy)
WHERE r.rolname = session_user AND applies LIMIT 1
$$;

-- Drops from a log of changes those that a snapshot shows. DELETE alone would leave a long transaction more and more to scan.
CREATE OR REPLACE FUNCTION shunt.trim_log(log regclass, seen pg_snapshot) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    keeps boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE NOT pg_visible_in_snapshot(pgshunt_xid, $1))', log) INTO keeps USING seen;
    EXECUTE format(CASE WHEN keeps THEN 'DELETE FROM %s WHERE pg_visible_in_snapshot(pgshunt_xid, $1)' ELSE 'TRUNCATE %s' END, log) USING seen;
END
$$;

-- Checks the foreign keys that a move has added as NOT VALID. It returns those that rows violate, which stay so.
CREATE OR REPLACE FUNCTION shunt.prove_keys() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    k shunt.unproven;
    violated jsonb := '[]';
BEGIN
    FOR k IN DELETE FROM shunt.unproven RETURNING * LOOP
        CONTINUE WHEN NOT EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (k.relation, k.name));
        BEGIN
            EXECUTE format('ALTER TABLE %s VALIDATE CONSTRAINT %I', k.relation, k.name);
        EXCEPTION WHEN foreign_key_violation THEN
            violated := violated || to_jsonb(format('"%s" of %s', k.name, k.relation));
        END;
    END LOOP;
    RETURN violated;
END
$$;

-- A query for the least key of a foreign key that no row has, as JSON.
CREATE OR REPLACE FUNCTION shunt.orphan_sql(k pg_constraint) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT format('SELECT to_jsonb(min(ROW(%s)::text)) FROM %s c WHERE num_nulls(%1$s) = 0 AND NOT EXISTS (SELECT FROM %3$s p WHERE %4$s)',
              string_agg(format('c.%I', c.attname), ', '), k.conrelid::regclass, k.confrelid::regclass,
              string_agg(format('p.%I OPERATOR(%s.%s) c.%I%s', p.attname, o.oprnamespace::regnamespace, o.oprname, c.attname,
                                ' COLLATE ' || nullif(p.attcollation, c.attcollation)::regcollation::text), ' AND '))
FROM unnest(k.conkey, k.confkey, k.conpfeqop) u (child, parent, operator) JOIN pg_operator o ON o.oid = u.operator
JOIN pg_attribute c ON (c.attrelid, c.attnum) = (k.conrelid, u.child) JOIN pg_attribute p ON (p.attrelid, p.attnum) = (k.confrelid, u.parent)
$$;
