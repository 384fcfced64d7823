-- Deadlocks that span databases. Package deadlock describes how they are found.

-- At home: the lock waits of transactions that have processes in other databases too.
-- A row counts only while its wait lasts, so one that is left behind does no harm.
CREATE UNLOGGED TABLE IF NOT EXISTS shunt.crossing (
    crossing  jsonb NOT NULL, -- a deadlock.crossing
    published timestamptz NOT NULL DEFAULT now()
);

-- At home: publishes one router's crossings, and returns all routers'.
CREATE OR REPLACE FUNCTION shunt.exchange_crossings(own jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET synchronous_commit = off
AS $$
BEGIN
    DELETE FROM shunt.crossing WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM shunt.crossing WHERE published < now() - interval '5 s' FOR UPDATE SKIP LOCKED));
    INSERT INTO shunt.crossing SELECT jsonb_array_elements(own) EXCEPT SELECT crossing FROM shunt.crossing;
    RETURN (SELECT jsonb_agg(crossing) FROM shunt.crossing);
END
$$;

-- The processes here that wait for a lock, since when, and for which processes.
-- A router's prepared transaction counts as the process that prepared it, whose id ends its name.
CREATE OR REPLACE FUNCTION shunt.lock_waits() RETURNS jsonb
LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
WITH locks AS MATERIALIZED (
    SELECT pid, granted, waitstart, virtualtransaction, locktype, transactionid,
           (locktype, database, relation, page, tuple, virtualxid, transactionid, classid, objid, objsubid)::text AS tag
    FROM pg_locks
), prepared AS (
    SELECT held.tag, substring(x.gid FROM '^pgshunt .* (\d{1,9})$')::integer AS pid
    FROM pg_prepared_xacts x
    JOIN locks own ON own.transactionid = x.transaction AND own.pid IS NULL
    JOIN locks held ON held.virtualtransaction = own.virtualtransaction AND held.pid IS NULL
)
SELECT jsonb_agg(jsonb_build_object(
    'process', w.pid, 'since', (extract(epoch FROM w.waitstart) * 1000000)::bigint,
    'blockers', blockers || ARRAY(SELECT pid FROM prepared p WHERE p.tag = w.tag AND pid IS NOT NULL AND 0 = ANY (blockers))))
FROM locks w, pg_blocking_pids(w.pid) blockers
WHERE NOT w.granted AND w.waitstart IS NOT NULL
$$;
