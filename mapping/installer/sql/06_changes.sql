-- How a call becomes a change of the layout.
--
-- A procedure records what it wants and leaves a pending row. At COMMIT the router claims the rows,
-- starts a change, moves what must move, and finishes the change, all in the caller's transaction.
-- The functions that the router calls are open to all, and act only on a transaction's own pending rows.

CREATE OR REPLACE FUNCTION shunt.require_router() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (SELECT FROM shunt.pending WHERE id = NEW.id AND NOT claimed) THEN
        PERFORM shunt.fail('55000', format('shunt.%s was not carried out by a router', NEW.action),
            'Connect through pgshunt, and send the CALL as a statement of its own, outside any function or DO block.');
    END IF;
    RETURN NULL;
END
$$;

-- Every procedure begins with this. It waits for other transactions' changes.
DROP FUNCTION IF EXISTS shunt.request(text, text, text, text);
CREATE OR REPLACE FUNCTION shunt.request(action text, schema_name text DEFAULT NULL, object_name text DEFAULT NULL,
                                         target text DEFAULT NULL, holds_writers boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- An older snapshot would miss rows that must move.
    IF current_setting('transaction_isolation') NOT IN ('read committed', 'read uncommitted') THEN
        PERFORM shunt.fail('0A000', 'the layout can change only in a READ COMMITTED transaction',
            'Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.');
    END IF;
    PERFORM pg_advisory_xact_lock(shunt.turn_lock());
    SET CONSTRAINTS shunt.carried_out DEFERRED;
    INSERT INTO shunt.pending (action, schema_name, object_name, target, holds_writers)
    VALUES (action, schema_name, object_name, target, holds_writers IS TRUE);
END
$$;

-- Drops a procedure of an earlier format, if it is there, and gives its grants to the one that has more arguments.
CREATE OR REPLACE FUNCTION shunt.supersede(earlier text, successor regprocedure) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('REVOKE EXECUTE ON PROCEDURE %s FROM PUBLIC', successor);
    EXECUTE concat((SELECT string_agg(g.definition || ';', '') FROM pg_proc p, shunt.grant_parts(p.proacl, 'PROCEDURE ' || successor::text) g
                    WHERE p.oid = to_regprocedure(earlier)), 'DROP PROCEDURE IF EXISTS ', earlier);
END
$$;

-- Returns whether there is anything to carry out.
CREATE OR REPLACE FUNCTION shunt.claim_calls() RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM shunt.pending) THEN
        RETURN false;
    END IF;
    UPDATE shunt.pending SET claimed = true;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION shunt.require_claim() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM shunt.pending WHERE claimed) THEN
        PERFORM shunt.fail('55000', 'no change of the layout is in progress', 'Call the procedures in schema shunt instead.');
    END IF;
END
$$;

-- Returns the calls. The only conninfo among them is one that this transaction supplied.
CREATE OR REPLACE FUNCTION shunt.start_change() RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.require_claim();
    PERFORM shunt.request('start_change'); -- the transaction cannot commit half done
    RETURN (SELECT jsonb_agg(jsonb_build_object('action', p.action, 'schema', p.schema_name, 'object', p.object_name,
                                                'target', p.target, 'conninfo', t.conninfo, 'holdsWriters', p.holds_writers) ORDER BY p.id)
            FROM shunt.pending p LEFT JOIN shunt.target t ON t.name = p.target AND t.address IS NULL
            WHERE p.claimed);
END
$$;

-- Records the placements that changed, forgetting those without holders, and the new targets' addresses.
CREATE OR REPLACE FUNCTION shunt.finish_change(change bigint, placements jsonb, addresses jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.require_claim();
    INSERT INTO shunt.placement
    SELECT p.schema, p.object, p.kind, nullif(p.distribution, 0), nullif(p.key, ''),
           CASE WHEN p.kind <> 'function' THEN coalesce(nullif(p.signature, ''), shunt.signature(shunt.find_relation(p.schema, p.object))) END,
           coalesce(p.holders, '[]')
    FROM jsonb_to_recordset(placements) p (schema text, object text, kind text, distribution integer, key text, signature text, holders jsonb)
    ON CONFLICT (schema_name, object_name, kind) DO UPDATE
    SET (distribution, key, signature, holders) = (excluded.distribution, excluded.key, excluded.signature, excluded.holders);
    DELETE FROM shunt.placement WHERE holders = '[]' OR kind = 'sequence' AND shunt.find_relation(schema_name, object_name) IS NULL;
    DELETE FROM shunt.distribution WHERE id NOT IN (SELECT distribution FROM shunt.division);
    UPDATE shunt.target SET address = addresses ->> name WHERE address IS NULL;
    UPDATE shunt.installation SET version = change;
    DELETE FROM shunt.pending;
    NOTIFY shunt;
END
$$;

-- The highest number of a change that has ended, one way or the other, and whether one is in flight.
-- The number is read before the lock is tried: whoever took it held the lock by then.
CREATE OR REPLACE FUNCTION shunt.settled(OUT number bigint, OUT in_flight boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT CASE WHEN is_called THEN last_value ELSE 0 END INTO number FROM shunt.change_number;
    in_flight := NOT pg_try_advisory_xact_lock_shared(shunt.flight_lock());
    number := number - in_flight::integer;
END
$$;

-- The whole layout but for the targets' logins, as of one moment.
CREATE OR REPLACE FUNCTION shunt.layout() RETURNS jsonb
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
SELECT jsonb_build_object(
    'routerID', i.router_id, 'enabled', i.enabled, 'version', i.version,
    'targets', (SELECT jsonb_object_agg(name, number) FROM shunt.target),
    'rules', (SELECT jsonb_agg(jsonb_build_object('schema', schema_name, 'object', object_name, 'target', target) ORDER BY target)
              FROM shunt.rule),
    'homebound', (SELECT jsonb_agg(name) FROM shunt.homebound, shunt.name_of(relation) name WHERE name IS NOT NULL),
    'shifts', (SELECT jsonb_agg(name || jsonb_build_object('count', count)) FROM shunt.shift, shunt.name_of(twin) name WHERE name IS NOT NULL),
    'strays', (SELECT jsonb_agg(name || jsonb_build_object('target', target, 'loadedBy', loaded_by, 'referred', (
        WITH RECURSIVE up (oid) AS (SELECT twin::oid UNION SELECT confrelid FROM up JOIN pg_constraint ON (conrelid, contype) = (up.oid, 'f'))
        SELECT jsonb_agg(shunt.name_of(oid)) FROM up WHERE oid <> twin)))
               FROM shunt.stray, shunt.name_of(twin) name WHERE name IS NOT NULL),
    'divisions', (SELECT jsonb_agg(jsonb_build_object('schema', schema_name, 'object', object_name,
                                                      'distribution', distribution, 'key', key))
                  FROM shunt.division),
    'distributions', (SELECT jsonb_object_agg(d.id, jsonb_build_object('method', d.method, 'keyType', d.key_type::oid::bigint,
        'partitions', (SELECT jsonb_agg(jsonb_build_object('number', p.number, 'target', p.target, 'modulus', p.modulus,
                                                           'remainder', p.remainder, 'bound', encode(p.bound_key, 'base64'),
                                                           'boundText', p.bound)
                                        ORDER BY p.number)
                       FROM shunt.partition p WHERE p.distribution = d.id)))
                      FROM shunt.distribution d),
    'placements', (SELECT jsonb_agg(jsonb_build_object('schema', p.schema_name, 'object', p.object_name, 'kind', p.kind,
        'distribution', p.distribution, 'key', p.key, 'signature', p.signature, 'holders', p.holders,
        'abandoned', p.kind = 'table' AND NOT p.holders @> '[{"state": "current"}]'
                     AND shunt.guard_count(shunt.find_relation(p.schema_name, p.object_name)) = 0))
                   FROM shunt.placement p))
FROM shunt.installation i
$$;
