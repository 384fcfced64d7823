-- The procedures that are called directly on a target.

CREATE OR REPLACE PROCEDURE shunt.accept_mapping(object_owner text, router_id text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF coalesce(object_owner, '') = '' OR coalesce(router_id, '') = '' THEN
        PERFORM shunt.fail('22023', 'an acceptance needs a schema and a router id', 'At home, SELECT shunt.router_id() gives the id.');
    END IF;
    INSERT INTO shunt.acceptance VALUES (object_owner, router_id) ON CONFLICT DO NOTHING;
    NOTIFY shunt;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.reject_mapping(object_owner text, router_id text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DELETE FROM shunt.acceptance a WHERE (a.schema_name, a.router_id) = (object_owner, reject_mapping.router_id);
    IF NOT FOUND THEN
        RAISE WARNING 'schema "%" was not accepted for router "%"', object_owner, router_id
            USING HINT = 'shunt.accepted_mappings lists what is.';
    END IF;
    NOTIFY shunt;
END
$$;

REVOKE EXECUTE ON PROCEDURE shunt.accept_mapping, shunt.reject_mapping FROM PUBLIC;
