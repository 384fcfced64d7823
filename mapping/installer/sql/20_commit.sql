-- Commits that span databases. Package commit describes the protocol.

-- At home: the commits that are decided, until no target has them prepared.
CREATE TABLE IF NOT EXISTS shunt.decision (
    id      text COLLATE "C" PRIMARY KEY, -- owner.serial
    targets integer[] NOT NULL,
    made_by xid8 NOT NULL DEFAULT pg_current_xact_id()
);

-- At home, and always empty. A decision commits under ROW EXCLUSIVE, and snapshots are taken under SHARE.
CREATE TABLE IF NOT EXISTS shunt.gate ();

-- Takes a new value whenever such a commit begins here. A sequence shows that at once, and to any snapshot.
CREATE SEQUENCE IF NOT EXISTS shunt.mark;
GRANT SELECT ON shunt.mark TO PUBLIC;

-- The advisory lock that each such commit shares here, from before it changes the mark until it ends.
CREATE OR REPLACE FUNCTION shunt.commit_lock() RETURNS bigint
LANGUAGE sql IMMUTABLE
RETURN shunt.turn_lock() + 16;

-- Begins a database's part in a commit. On a target, recoverer is the login that would have to finish it.
CREATE OR REPLACE FUNCTION shunt.join_commit(recoverer name) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    caller name := shunt.caller();
    ignored text; -- an assignment is much cheaper than PERFORM
BEGIN
    IF recoverer <> caller AND NOT pg_has_role(recoverer, caller,
            CASE WHEN current_setting('server_version_num')::integer >= 160000 THEN 'SET' ELSE 'MEMBER' END) THEN
        RAISE EXCEPTION USING ERRCODE = 'insufficient_privilege', SCHEMA = 'shunt',
            MESSAGE = format('its login "%s" could not finish a commit of role "%s" after a failure', recoverer, caller),
            HINT = format('On that target, run GRANT %I TO %I.', caller, recoverer);
    END IF;
    ignored := pg_advisory_xact_lock_shared(shunt.commit_lock());
    -- Unlike nextval, this leaves lastval() alone.
    ignored := setval('shunt.mark', (date_part('epoch', clock_timestamp()) * 1e6::float8)::bigint, false);
END
$$;

-- At home: makes this session the owner of decisions, for as long as it lasts or for its transaction.
-- An owner's decisions are durable, and it ends soon after its router's machine does.
CREATE OR REPLACE FUNCTION shunt.become_owner(for_transaction boolean) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner bigint := uuid_hash_extended(gen_random_uuid(), 0);
BEGIN
    IF for_transaction THEN
        PERFORM pg_advisory_xact_lock(owner);
    ELSE
        PERFORM pg_advisory_lock(owner);
    END IF;
    PERFORM set_config('synchronous_commit', 'on', for_transaction) WHERE current_setting('synchronous_commit') = 'off';
    PERFORM set_config('tcp_keepalives_' || name, '1', for_transaction) FROM unnest('{idle,interval}'::text[]) name;
    PERFORM set_config('tcp_keepalives_count', '2', for_transaction);
    RETURN owner;
END
$$;

-- At home: makes the current transaction's COMMIT the decision for some targets, and returns its owner.
CREATE OR REPLACE FUNCTION shunt.propose(targets text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    owner bigint := shunt.become_owner(true);
BEGIN
    PERFORM shunt.join_commit(NULL);
    INSERT INTO shunt.decision VALUES (owner || '.0', targets::integer[]);
    RETURN owner;
END
$$;

CREATE OR REPLACE FUNCTION shunt.pass_gate() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
AS $$ BEGIN LOCK shunt.gate IN ROW EXCLUSIVE MODE; END $$;

-- At home: true for each commit that is decided, and false for each that never will be. The rest are left out.
-- The caller vouches that no decision will come for those that it has abandoned.
CREATE OR REPLACE FUNCTION shunt.verdicts(ids jsonb, abandoned jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- This comes first, so that the snapshot below has all that an ended owner did.
    closed text[] := ARRAY(SELECT id FROM jsonb_array_elements_text(ids) id
                           WHERE abandoned ? id OR pg_try_advisory_xact_lock_shared(split_part(id, '.', 1)::bigint));
BEGIN
    RETURN (SELECT jsonb_object_agg(asked, decided)
            FROM jsonb_array_elements_text(ids) asked,
                 LATERAL (SELECT EXISTS (SELECT FROM shunt.decision WHERE id = asked)) d (decided)
            WHERE decided OR asked = ANY (closed));
END
$$;

-- At home: drops the decisions that a snapshot saw, if a later survey of all their targets found them finished.
CREATE OR REPLACE FUNCTION shunt.forget_decisions(seen pg_snapshot, surveyed integer[], unfinished jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF pg_try_advisory_xact_lock(shunt.commit_lock() + 1) THEN -- one router is enough
        DELETE FROM shunt.decision
        WHERE pg_visible_in_snapshot(made_by, seen) AND NOT unfinished ? id
          AND NOT targets && ARRAY(SELECT number FROM shunt.target WHERE number <> ALL (surveyed));
    END IF;
END
$$;

-- The prepared transactions here whose names have a prefix, or else the mark if no commit is under way.
CREATE OR REPLACE FUNCTION shunt.survey(prefix text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mark bigint := (SELECT last_value FROM shunt.mark); -- first, so that whoever set it holds the lock below or has ended
    prepared jsonb := (
        SELECT jsonb_agg(jsonb_build_object('name', gid, 'role', owner, 'overdue', clock_timestamp() - x.prepared NOT BETWEEN '0' AND '0.5 s'))
        FROM pg_prepared_xacts x WHERE database = current_database() AND starts_with(gid, prefix));
BEGIN
    IF prepared IS NOT NULL THEN
        RETURN jsonb_build_object('prepared', prepared);
    END IF;
    -- pg_locks would read the server's whole table of locks. The error only gives this one back at once.
    IF pg_try_advisory_xact_lock(shunt.commit_lock()) THEN
        RAISE no_data_found;
    END IF;
    RETURN NULL;
EXCEPTION WHEN no_data_found THEN
    RETURN jsonb_build_object('mark', mark);
END
$$;
