-- Copies roles from home to a target. A comment marks the roles that a home has made, and no other is ever altered.

-- At home: the given roles, their members, and the groups of all those. A verifier is NULL unless the caller may read it.
CREATE OR REPLACE FUNCTION shunt.describe_roles(names jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    readable boolean := has_table_privilege('pg_authid', 'SELECT');
    r record;
    verifier text;
    result jsonb := '[]';
BEGIN
    FOR r IN
        WITH RECURSIVE members (oid) AS (
            SELECT oid FROM pg_roles WHERE names ? rolname AND NOT starts_with(rolname, 'pg_')
            UNION SELECT m.member FROM members g JOIN pg_auth_members m ON m.roleid = g.oid
        ), wanted (oid) AS (
            TABLE members
            UNION SELECT m.roleid FROM wanted w JOIN pg_auth_members m ON m.member = w.oid)
        SELECT * FROM wanted JOIN pg_roles USING (oid) WHERE NOT starts_with(rolname, 'pg_')
    LOOP
        IF readable THEN
            SELECT coalesce(rolpassword, '') INTO verifier FROM pg_authid WHERE oid = r.oid;
        END IF;
        result := result || jsonb_build_object(
            'name', r.rolname, 'login', r.rolcanlogin, 'inherit', r.rolinherit, 'superuser', r.rolsuper,
            'bypassRLS', r.rolbypassrls, 'validUntil', r.rolvaliduntil, 'verifier', verifier,
            -- Of the predefined roles, only these two bear on what a statement may read and write.
            'groups', (SELECT coalesce(jsonb_agg(jsonb_build_object('name', g.rolname, 'inherit', to_jsonb(m) -> 'inherit_option',
                                                                    'set', to_jsonb(m) -> 'set_option')), '[]')
                       FROM pg_auth_members m JOIN pg_roles g ON g.oid = m.roleid
                       WHERE m.member = r.oid AND g.rolname !~ '^pg_(?!(read|write)_all_data$)'
                         AND NOT to_jsonb(m) @> '{"inherit_option": false, "set_option": false}'));
    END LOOP;
    RETURN result;
END
$$;

-- Creates or updates one role, and returns whether that leaves it without the password that it may have at home.
CREATE OR REPLACE FUNCTION shunt.copy_role(role jsonb, mark text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    role_name text := role ->> 'name';
    existing oid := to_regrole(quote_ident(role_name));
    privileged boolean := (SELECT rolsuper FROM pg_roles WHERE rolname = current_user);
BEGIN
    IF existing IS NOT NULL AND shobj_description(existing, 'pg_authid') IS DISTINCT FROM mark THEN
        RETURN false;
    END IF;
    EXECUTE concat_ws(' ', CASE WHEN existing IS NULL THEN 'CREATE' ELSE 'ALTER' END, 'ROLE', quote_ident(role_name),
        (SELECT string_agg(CASE WHEN (role -> key)::boolean THEN '' ELSE 'NO' END || key, ' ')
         FROM unnest('{login,inherit}'::text[] || CASE WHEN privileged THEN '{superuser,bypassRLS}'::text[] END) key),
        'VALID UNTIL ' || quote_literal(coalesce(role ->> 'validUntil', 'infinity')),
        CASE WHEN role ->> 'verifier' IS NOT NULL THEN 'PASSWORD ' || quote_nullable(nullif(role ->> 'verifier', '')) END);
    IF existing IS NULL THEN
        EXECUTE format('COMMENT ON ROLE %I IS %L', role_name, mark);
        IF NOT privileged THEN
            EXECUTE format('GRANT %I TO CURRENT_USER', role_name); -- to give it tables
        END IF;
    END IF;
    RETURN existing IS NULL AND (role -> 'login')::boolean AND role ->> 'verifier' IS NULL;
EXCEPTION WHEN OTHERS THEN
    -- The original error would quote the statement, and the verifier with it.
    RAISE EXCEPTION USING ERRCODE = SQLSTATE, MESSAGE = format('cannot copy role "%s": %s', role_name, SQLERRM),
        HINT = 'Create the role on the target, or let the target''s login create roles.';
END
$$;

-- Gives a role that this home made the memberships that it has at home, and only those.
-- Any other role is only added to the groups that this home made.
CREATE OR REPLACE FUNCTION shunt.copy_memberships(role jsonb, mark text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    member_id regrole := to_regrole(quote_ident(role ->> 'name'));
    ours boolean := shobj_description(member_id, 'pg_authid') = mark;
    statement text;
BEGIN
    FOR statement IN
        SELECT CASE WHEN wanted.id IS NULL THEN format('REVOKE %s FROM %s', had.id::regrole, member_id)
                    ELSE format('GRANT %s TO %s%s', wanted.id::regrole, member_id, wanted.options) END
        FROM (SELECT to_regrole(quote_ident(g ->> 'name'))::oid,
                     CASE WHEN current_setting('server_version_num')::integer >= 160000 THEN
                         ' WITH INHERIT ' || (g ->> 'inherit') || ', SET ' || (g ->> 'set') END
              FROM jsonb_array_elements(role -> 'groups') g) wanted (id, options)
        FULL JOIN (SELECT DISTINCT roleid FROM pg_auth_members WHERE member = member_id) had (id) ON had.id = wanted.id
        WHERE (wanted.id IS NULL) <> (had.id IS NULL) AND (ours OR shobj_description(wanted.id, 'pg_authid') = mark)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- On a target: takes what describe_roles gave, and returns the roles that were created without their password.
CREATE OR REPLACE FUNCTION shunt.copy_roles(roles jsonb, router text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mark text := 'Copied by pgshunt from home ' || router;
    incomplete jsonb;
BEGIN
    PERFORM pg_advisory_xact_lock(shunt.turn_lock() + 2); -- two routers may both find a role missing
    SELECT jsonb_agg(role -> 'name') INTO incomplete FROM jsonb_array_elements(roles) role WHERE shunt.copy_role(role, mark);
    PERFORM shunt.copy_memberships(role, mark) FROM jsonb_array_elements(roles) role;
    RETURN incomplete;
END
$$;
