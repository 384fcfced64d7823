-- What home records of a change while it runs, so that any router can tidy after it.

-- The advisory lock that a keeper holds for its session: through a change and its tidying, or while it tidies after another's.
CREATE OR REPLACE FUNCTION shunt.keeper_lock() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN shunt.turn_lock() + 2;

CREATE OR REPLACE FUNCTION shunt.holds_lock(process integer, key bigint) RETURNS boolean
LANGUAGE sql
RETURN EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted AND pid = process AND (classid::bigint << 32 | objid::bigint) = key);

-- What a router must know between two readings of the layout.
CREATE OR REPLACE FUNCTION shunt.transit() RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
BEGIN
    RETURN (SELECT jsonb_build_object('shifts', (SELECT sum(count) FROM shunt.shift),
                                      'hold', jsonb_agg(hold) FILTER (WHERE kept AND NOT ended) -> 0,
                                      'untidy', jsonb_path_query_array(jsonb_agg(untidy) FILTER (WHERE NOT kept), '$[*][*]'))
            FROM shunt.move, shunt.holds_lock(keeper, shunt.keeper_lock()) kept);
END
$$;

CREATE OR REPLACE FUNCTION shunt.count_shifts(twins regclass[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO shunt.shift AS s SELECT DISTINCT twin FROM unnest(twins) twin WHERE twin IS NOT NULL
    ON CONFLICT (twin) DO UPDATE SET count = s.count + 1;
    SELECT pg_notify('shunt', '');
END;

-- Records where some tables may have strays, in place of what was known of them there.
CREATE OR REPLACE FUNCTION shunt.put_strays(strays jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given shunt.stray[] := ARRAY(
        SELECT (twin, target, "loadedBy")::shunt.stray
        FROM jsonb_to_recordset(strays) s (schema text, object text, target text, "loadedBy" xid), shunt.find_relation(schema, object) twin
        WHERE twin IS NOT NULL);
BEGIN
    DELETE FROM shunt.stray WHERE (twin, target) IN (SELECT twin, target FROM unnest(given));
    INSERT INTO shunt.stray SELECT * FROM unnest(given);
    PERFORM shunt.count_shifts(ARRAY(SELECT twin FROM unnest(given)));
END
$$;

-- Forgets a target's strays, of the given tables or of all.
CREATE OR REPLACE FUNCTION shunt.forget_strays(swept text, tables jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    twins regclass[];
BEGIN
    WITH gone AS (DELETE FROM shunt.stray WHERE target = swept AND coalesce(tables @> jsonb_build_array(shunt.name_of(twin)), true) RETURNING twin)
    SELECT array_agg(twin) INTO twins FROM gone;
    PERFORM shunt.count_shifts(twins) WHERE twins IS NOT NULL;
END
$$;

-- Records that nothing is left to tidy in a database, whose emptied tables the layout can then forget.
CREATE OR REPLACE FUNCTION shunt.forget_leftovers(swept text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    moved jsonb := jsonb_build_object('target', swept, 'state', 'moved');
BEGIN
    PERFORM shunt.forget_strays(swept, NULL);
    DELETE FROM shunt.handover WHERE target = swept;
    UPDATE shunt.placement SET holders = (SELECT coalesce(jsonb_agg(h), '[]') FROM jsonb_array_elements(holders) h WHERE NOT h @> moved)
    WHERE holders @> jsonb_build_array(moved);
    DELETE FROM shunt.placement WHERE holders = '[]';
    UPDATE shunt.move SET untidy = array_remove(untidy, swept) WHERE ended;
    DELETE FROM shunt.move WHERE ended AND untidy = '{}';
END
$$;

-- Ends the changes of other keepers, and this one's too if own is set. Once this returns, the layout shows their outcomes.
-- A caller that still has its turn belongs to a router that hangs, and may hold any lock.
CREATE OR REPLACE FUNCTION shunt.end_moves(own boolean, spared integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    BEGIN
        PERFORM pg_terminate_backend(caller) FROM shunt.move
        WHERE NOT ended AND keeper <> pg_backend_pid() AND caller <> spared AND shunt.holds_lock(caller, shunt.turn_lock());
    EXCEPTION WHEN insufficient_privilege THEN
    END;
    UPDATE shunt.move SET (ended, calls) = (true, NULL) WHERE NOT ended AND (own OR keeper <> pg_backend_pid());
    PERFORM pg_notify('shunt', '') WHERE FOUND;
END
$$;

-- A replication slot cannot be made while a transaction that has written is open on its server, and the calls' own is one.
-- So the router saves what they have written, rolls back without giving up its turn, and restores it just before the switch.

-- NULL if a call has written anything else. The only conninfo in it is one that this transaction supplied.
CREATE OR REPLACE FUNCTION shunt.save_calls() RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.require_claim();
    RETURN (
        SELECT jsonb_build_object('enabled', enabled, 'last_target', last_target,
            'target', (SELECT jsonb_agg(to_jsonb(t) || CASE WHEN address IS NULL THEN '{}' ELSE '{"conninfo": ""}' END::jsonb) FROM shunt.target t),
            'rule', (SELECT jsonb_agg(t) FROM shunt.rule t), 'homebound', (SELECT jsonb_agg(relation::oid) FROM shunt.homebound),
            'distribution', (SELECT jsonb_agg(t) FROM shunt.distribution t), 'partition', (SELECT jsonb_agg(t) FROM shunt.partition t),
            'division', (SELECT jsonb_agg(t) FROM shunt.division t))
        FROM shunt.installation
        WHERE NOT EXISTS (SELECT FROM shunt.pending WHERE action !~ '^(start_change|(en|dis)able_routing|\w+_(target|mapping|table|partition)|rebalance)$'));
END
$$;

CREATE OR REPLACE FUNCTION shunt.restore_calls() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    saved jsonb := (SELECT jsonb_strip_nulls(calls) FROM shunt.move
                    WHERE caller = pg_backend_pid() AND NOT ended AND shunt.holds_lock(keeper, shunt.keeper_lock()));
BEGIN
    PERFORM shunt.require_running(saved IS NOT NULL), shunt.request('restore_calls'), shunt.claim_calls();
    DELETE FROM shunt.division;
    DELETE FROM shunt.partition;
    DELETE FROM shunt.distribution;
    DELETE FROM shunt.rule;
    DELETE FROM shunt.homebound;
    DELETE FROM shunt.target WHERE (name, number) NOT IN (SELECT name, number FROM jsonb_populate_recordset(NULL::shunt.target, saved -> 'target'));
    INSERT INTO shunt.target SELECT * FROM jsonb_populate_recordset(NULL::shunt.target, saved -> 'target') WHERE address IS NULL
    ON CONFLICT (name) DO UPDATE SET (conninfo, address) = (excluded.conninfo, NULL);
    INSERT INTO shunt.homebound SELECT jsonb_array_elements_text(saved -> 'homebound')::oid;
    INSERT INTO shunt.rule SELECT * FROM jsonb_populate_recordset(NULL::shunt.rule, saved -> 'rule');
    INSERT INTO shunt.distribution OVERRIDING SYSTEM VALUE SELECT * FROM jsonb_populate_recordset(NULL::shunt.distribution, saved -> 'distribution');
    INSERT INTO shunt.partition SELECT * FROM jsonb_populate_recordset(NULL::shunt.partition, saved -> 'partition');
    INSERT INTO shunt.division SELECT * FROM jsonb_populate_recordset(NULL::shunt.division, saved -> 'division');
    UPDATE shunt.installation SET (enabled, last_target) = ((saved -> 'enabled')::boolean, (saved -> 'last_target')::integer);
END
$$;

CREATE OR REPLACE FUNCTION shunt.require_running(running boolean) RETURNS void
LANGUAGE sql
RETURN (SELECT shunt.fail('40001', 'the change has been rolled back, because its router fell silent', 'Repeat the call.') WHERE NOT running);

-- Makes the calls' transaction the one that decides its change. A keeper that would end the change now waits for it.
CREATE OR REPLACE FUNCTION shunt.finish_move(strays jsonb, clean jsonb, shifted jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    own bigint;
BEGIN
    PERFORM shunt.require_claim();
    UPDATE shunt.move SET (ended, calls) = (true, NULL) WHERE caller = pg_backend_pid() AND NOT ended RETURNING id INTO own;
    PERFORM shunt.require_running(FOUND);
    DELETE FROM shunt.handover WHERE move = own;
    DELETE FROM shunt.stray WHERE clean @> jsonb_build_array(shunt.name_of(twin) || jsonb_build_object('target', target));
    PERFORM shunt.put_strays(strays);
    PERFORM shunt.count_shifts(ARRAY(SELECT shunt.find_relation(schema, object) FROM jsonb_to_recordset(shifted) s (schema text, object text)));
END
$$;
