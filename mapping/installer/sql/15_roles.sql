-- Copies roles from home to a target. A comment marks the roles that a home has made, and no other is ever altered.

CREATE OR REPLACE FUNCTION shunt.role_mark(router text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN 'Copied by pgshunt from home ' || router;

-- The verifier is NULL unless the caller may read it.
CREATE OR REPLACE FUNCTION shunt.describe_role(role oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET TimeZone = 'UTC'
AS $$
DECLARE
    verifier text;
BEGIN
    IF has_column_privilege('pg_authid', 'rolname', 'SELECT') AND has_column_privilege('pg_authid', 'rolpassword', 'SELECT') THEN
        SELECT coalesce(rolpassword, '') INTO verifier FROM pg_authid WHERE rolname = pg_get_userbyid(role);
    END IF;
    RETURN (SELECT jsonb_build_object(
        'name', r.rolname, 'login', r.rolcanlogin, 'inherit', r.rolinherit, 'superuser', r.rolsuper,
        'bypassRLS', r.rolbypassrls, 'validUntil', coalesce(r.rolvaliduntil, 'infinity'), 'verifier', verifier,
        -- Of the predefined roles, only these two bear on what a statement may read and write.
        'groups', (SELECT coalesce(jsonb_agg(jsonb_build_object('name', g.rolname, 'inherit', to_jsonb(m) -> 'inherit_option',
                                                                'set', to_jsonb(m) -> 'set_option') ORDER BY g.rolname), '[]')
                   FROM pg_auth_members m JOIN pg_roles g ON g.oid = m.roleid
                   WHERE m.member = r.oid AND g.rolname !~ '^pg_(?!(read|write)_all_data$)'
                     AND NOT to_jsonb(m) @> '{"inherit_option": false, "set_option": false}'))
        FROM pg_roles r WHERE r.oid = role);
END
$$;

-- At home: the given roles, their members, and the groups of all those.
CREATE OR REPLACE FUNCTION shunt.describe_roles(names jsonb) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
WITH RECURSIVE members (oid) AS (
    SELECT oid FROM pg_roles WHERE names ? rolname AND NOT starts_with(rolname, 'pg_')
    UNION SELECT m.member FROM members g JOIN pg_auth_members m ON m.roleid = g.oid
), wanted (oid) AS (
    TABLE members
    UNION SELECT m.roleid FROM wanted w JOIN pg_auth_members m ON m.member = w.oid)
SELECT coalesce(jsonb_agg(shunt.describe_role(oid) ORDER BY oid), '[]') FROM wanted JOIN pg_roles USING (oid) WHERE NOT starts_with(rolname, 'pg_')
$$;

-- A role that can do nothing, to stand for one that home has not committed or has dropped.
CREATE OR REPLACE FUNCTION shunt.inert_role(name text) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN '{"login": false, "inherit": true, "superuser": false, "bypassRLS": false, "validUntil": "infinity", "verifier": "", "groups": []}'
       || jsonb_build_object('name', name);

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
    IF existing IS NOT NULL AND shunt.describe_role(existing) - 'groups' @> jsonb_strip_nulls(role - 'groups') THEN
        RETURN false; -- two targets on one server would fail each other's ALTER
    END IF;
    EXECUTE concat_ws(' ', CASE WHEN existing IS NULL THEN 'CREATE' ELSE 'ALTER' END, 'ROLE', quote_ident(role_name),
        (SELECT string_agg(CASE WHEN (role -> key)::boolean THEN '' ELSE 'NO' END || key, ' ')
         FROM unnest('{login,inherit}'::text[] || CASE WHEN privileged THEN '{superuser,bypassRLS}'::text[] END) key),
        'VALID UNTIL ' || quote_literal(role ->> 'validUntil'),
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
-- Any other role only joins and leaves the groups that this home made, and the login here leaves none.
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
        FULL JOIN (SELECT roleid, max(' WITH INHERIT ' || (to_jsonb(m) ->> 'inherit_option') || ', SET ' || (to_jsonb(m) ->> 'set_option'))
                   FROM pg_auth_members m WHERE member = member_id GROUP BY roleid) had (id, options) ON had.id = wanted.id
        WHERE (wanted.id IS NULL AND role ->> 'name' <> current_user OR had.id IS NULL OR ours AND wanted.options <> had.options)
          AND (ours OR shobj_description(coalesce(wanted.id, had.id), 'pg_authid') = mark)
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

-- Makes routers take turns, since two may both find a role missing. A role that another transaction is making is not waited for long.
CREATE OR REPLACE FUNCTION shunt.lock_roles() RETURNS void
LANGUAGE sql
RETURN (SELECT pg_advisory_xact_lock(shunt.turn_lock() + 2) FROM set_config('lock_timeout', '2s', true));

-- On a target: takes what describe_roles gave, and returns the roles that were created without their password.
CREATE OR REPLACE FUNCTION shunt.copy_roles(roles jsonb, router text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mark text := shunt.role_mark(router);
    incomplete jsonb;
BEGIN
    PERFORM shunt.lock_roles();
    SELECT jsonb_agg(role -> 'name') INTO incomplete FROM jsonb_array_elements(roles) role WHERE shunt.copy_role(role, mark);
    PERFORM shunt.copy_memberships(role, mark) FROM jsonb_array_elements(roles) role;
    RETURN incomplete;
END
$$;

-- On a target: the roles that a home has made, and their members.
CREATE OR REPLACE FUNCTION shunt.copied_roles(router text) RETURNS jsonb
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
WITH copied AS (SELECT oid FROM pg_roles WHERE shobj_description(oid, 'pg_authid') = shunt.role_mark(router))
SELECT jsonb_agg(rolname ORDER BY rolname) FROM pg_roles
WHERE oid IN (TABLE copied) OR rolname <> current_user AND oid IN (SELECT member FROM pg_auth_members WHERE roleid IN (TABLE copied))
$$;

-- On a target: makes the copied roles what describe_roles says of them. One that it leaves out becomes inert,
-- and with dropping goes altogether, unless something here still depends on it.
CREATE OR REPLACE FUNCTION shunt.follow_roles(roles jsonb, router text, dropping boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    gone name[] := ARRAY(SELECT rolname FROM pg_roles WHERE shobj_description(oid, 'pg_authid') = shunt.role_mark(router)
                         AND NOT roles @> jsonb_build_array(jsonb_build_object('name', rolname)));
    role_name name;
BEGIN
    PERFORM shunt.copy_roles(roles || (SELECT coalesce(jsonb_agg(shunt.inert_role(g)), '[]') FROM unnest(gone) g), router);
    FOR role_name IN SELECT unnest(gone) WHERE dropping LOOP
        BEGIN
            EXECUTE format('DROP ROLE %I', role_name);
        EXCEPTION WHEN dependent_objects_still_exist OR lock_not_available THEN
        END;
    END LOOP;
END
$$;
