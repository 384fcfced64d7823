-- The targets' logins stay with the installing role, whatever pg_read_all_data or default privileges give to others.
ALTER TABLE shunt.target ENABLE ROW LEVEL SECURITY;

-- Gives an object in a schema to a role. Unless a superuser does that, the role needs CREATE there, which it is lent.
CREATE OR REPLACE FUNCTION shunt.set_owner(object text, schema_name text, owner name) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lends boolean := EXISTS (SELECT FROM pg_namespace n, pg_roles me WHERE n.nspname = schema_name AND me.rolname = current_user
        AND object NOT LIKE 'SCHEMA %' AND NOT me.rolsuper
        AND NOT has_schema_privilege(owner, n.oid, 'CREATE') AND has_schema_privilege(n.oid, 'CREATE WITH GRANT OPTION'));
BEGIN
    IF lends THEN
        EXECUTE format('GRANT CREATE ON SCHEMA %I TO %I', schema_name, owner);
    END IF;
    EXECUTE format('ALTER %s OWNER TO %I', object, owner);
    IF lends THEN
        EXECUTE format('REVOKE CREATE ON SCHEMA %I FROM %I', schema_name, owner);
    END IF;
END
$$;
