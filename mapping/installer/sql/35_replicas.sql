-- Replicas of the targets, and whose reads go to them. They change no answer, so they are no part of the layout's version.

CREATE TABLE IF NOT EXISTS shunt.replica (
    target   text REFERENCES shunt.target ON DELETE CASCADE,
    conninfo text,
    weight   integer NOT NULL,
    address  text, -- where conninfo leads, without its secrets; the router sets it once it has checked the replica
    PRIMARY KEY (target, conninfo)
);

CREATE TABLE IF NOT EXISTS shunt.offload (
    application_name text UNIQUE NULLS NOT DISTINCT, -- NULL stands for all that have no row
    enabled          boolean NOT NULL
);

CREATE OR REPLACE VIEW shunt.replicas AS
SELECT target, address AS conninfo, weight FROM shunt.replica;

CREATE OR REPLACE VIEW shunt.read_only_offload AS
SELECT application_name, enabled FROM shunt.offload;

GRANT SELECT ON shunt.replicas, shunt.read_only_offload TO PUBLIC;

CREATE OR REPLACE FUNCTION shunt.require_checked_replicas() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (SELECT FROM shunt.replica WHERE address IS NULL) THEN
        PERFORM shunt.fail('55000', 'shunt.add_replica was not carried out by a router',
            'Connect through pgshunt, and send the CALL as a statement of its own, outside any function or DO block.');
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.add_replica(target text, conninfo text, weight integer DEFAULT 1)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF coalesce(conninfo, '') = '' OR weight IS NULL OR weight NOT BETWEEN 0 AND 1000000 THEN
        PERFORM shunt.fail('22023', 'a replica needs a conninfo, and a weight from 0 to 1000000',
            'For example: CALL shunt.add_replica(''t1'', ''host=db1b dbname=shop user=postgres'', weight => 2).');
    END IF;
    IF target = 'home' THEN
        PERFORM shunt.fail('0A000', 'home''s reads cannot go to a replica', 'Map the tables to a target, and add a replica of that.');
    END IF;
    PERFORM shunt.require_target(target);
    SET CONSTRAINTS shunt.checked DEFERRED;
    INSERT INTO shunt.replica VALUES (target, conninfo, weight)
    ON CONFLICT ON CONSTRAINT replica_pkey DO UPDATE SET weight = excluded.weight;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.remove_replica(target text, conninfo text DEFAULT NULL)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
BEGIN
    PERFORM shunt.require_target(target);
    DELETE FROM shunt.replica r WHERE r.target = target AND (conninfo IS NULL OR conninfo IN (r.conninfo, r.address));
    IF NOT FOUND THEN
        PERFORM shunt.fail('42704', format('target "%s" has no such replica', target),
            'Give the conninfo as it was added or as shunt.replicas shows it, or none to remove all.');
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION shunt.set_offload(application text, wanted boolean) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    DELETE FROM shunt.offload WHERE application IS NULL;
    INSERT INTO shunt.offload SELECT application, wanted WHERE wanted OR application IS NOT NULL
    ON CONFLICT (application_name) DO UPDATE SET enabled = wanted;
END;

CREATE OR REPLACE PROCEDURE shunt.enable_read_only_offload(application_name text DEFAULT NULL)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT shunt.set_offload(application_name, true) $$;

CREATE OR REPLACE PROCEDURE shunt.disable_read_only_offload(application_name text DEFAULT NULL)
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT shunt.set_offload(application_name, false) $$;

REVOKE EXECUTE ON PROCEDURE shunt.add_replica, shunt.remove_replica,
    shunt.enable_read_only_offload, shunt.disable_read_only_offload FROM PUBLIC;

-- The replicas that the caller's transaction has added, since no other row lacks an address.
-- A target's conninfo is given only if that transaction supplied it too.
CREATE OR REPLACE FUNCTION shunt.new_replicas() RETURNS jsonb
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT jsonb_agg(jsonb_build_object('target', r.target, 'conninfo', r.conninfo, 'primary', t.conninfo))
        FROM shunt.replica r LEFT JOIN shunt.target t ON t.name = r.target AND t.address IS NULL WHERE r.address IS NULL);

-- Records a new replica's address. It takes the place of any other entry for that address.
CREATE OR REPLACE FUNCTION shunt.admit_replica(its_target text, its_conninfo text, its_address text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    UPDATE shunt.replica SET address = its_address WHERE (target, conninfo) = (its_target, its_conninfo) AND address IS NULL;
    IF FOUND THEN
        DELETE FROM shunt.replica WHERE (target, address) = (its_target, its_address) AND conninfo <> its_conninfo;
    END IF;
END
$$;
