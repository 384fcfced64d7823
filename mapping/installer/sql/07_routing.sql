-- The procedures at home that switch routing, name targets and map objects.

CREATE OR REPLACE PROCEDURE shunt.enable_routing()
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.request('enable_routing');
    UPDATE shunt.installation SET enabled = true;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.disable_routing()
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.request('disable_routing');
    UPDATE shunt.installation SET enabled = false;
END
$$;

CREATE OR REPLACE FUNCTION shunt.require_target(target_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM shunt.target WHERE name = target_name) THEN
        PERFORM shunt.fail('42704', format('target "%s" does not exist', target_name),
            concat('Add it with shunt.add_target', (SELECT ', or choose among ' || string_agg(name, ', ' ORDER BY name) FROM shunt.target), '.'));
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.add_target(name text, conninfo text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    free integer;
BEGIN
    IF coalesce(name, '') IN ('', 'home') OR coalesce(conninfo, '') = '' THEN
        PERFORM shunt.fail('22023', 'a target needs a conninfo, and a name other than "home"',
            'For example: CALL shunt.add_target(''t1'', ''host=db1 dbname=shop user=postgres'').');
    END IF;
    PERFORM shunt.request('add_target', target => name);
    IF EXISTS (SELECT FROM shunt.target t WHERE t.name = name AND t.conninfo = conninfo) THEN
        RETURN;
    END IF;
    IF EXISTS (SELECT FROM shunt.target t WHERE t.name = name)
       OR EXISTS (SELECT FROM shunt.placement WHERE holders @> jsonb_build_array(jsonb_build_object('target', name, 'state', 'current'))) THEN
        PERFORM shunt.fail('42710', format('target "%s" already exists', name),
            'Choose another name, or change its conninfo with shunt.alter_target.');
    END IF;
    SELECT n INTO free FROM generate_series(1, 255) n, shunt.installation i
    WHERE n NOT IN (SELECT number FROM shunt.target) ORDER BY n <= i.last_target, n LIMIT 1;
    IF free IS NULL THEN
        PERFORM shunt.fail('54000', 'a home can have at most 255 targets', 'Remove one with shunt.remove_target.');
    END IF;
    INSERT INTO shunt.target VALUES (name, free, conninfo);
    UPDATE shunt.installation SET last_target = free;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.alter_target(name text, conninfo text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF coalesce(conninfo, '') = '' THEN
        PERFORM shunt.fail('22023', 'a target needs a conninfo', 'Give a libpq URL or a key=value string.');
    END IF;
    PERFORM shunt.request('alter_target', target => name);
    PERFORM shunt.require_target(name);
    UPDATE shunt.target t SET conninfo = alter_target.conninfo, address = NULL WHERE t.name = alter_target.name;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.remove_target(name text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    mapped text;
BEGIN
    PERFORM shunt.request('remove_target', target => name);
    PERFORM shunt.require_target(name);
    SELECT min(schema_name || '.' || object_name) INTO mapped
    FROM (SELECT schema_name, object_name, target FROM shunt.rule
          UNION ALL
          SELECT schema_name, object_name, target FROM shunt.division JOIN shunt.partition USING (distribution)) m
    WHERE target = name;
    IF mapped IS NOT NULL THEN
        PERFORM shunt.fail('2BP01', format('cannot remove target "%s" because %s is mapped to it', name, mapped),
            'Move what shunt.mappings and shunt.partitions show on it with shunt.move_table and shunt.rebalance, or call shunt.remove_mapping.');
    END IF;
    DELETE FROM shunt.target t WHERE t.name = remove_target.name;
END
$$;

-- Requires the caller to own what the names cover at home. What exists only on a target is checked there.
CREATE OR REPLACE FUNCTION shunt.require_owner(schema_name text, object_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan
AS $$
DECLARE
    theirs record;
BEGIN
    IF coalesce(schema_name, '') = '' OR coalesce(object_name, '') = '' THEN
        PERFORM shunt.fail('22023', 'a mapping needs a schema and a name', 'Use ''*'' as the name for a whole schema.');
    END IF;
    IF NOT shunt.is_user_schema(schema_name) THEN
        PERFORM shunt.fail('0A000', format('the objects of schema "%s" cannot be placed', schema_name),
            'System schemas and temporary objects stay at home.');
    END IF;
    SELECT o.name, o.owner::regrole INTO theirs
    FROM (SELECT relnamespace, relname, relowner FROM pg_class WHERE relkind IN ('r', 'p', 'v')
          UNION ALL SELECT pronamespace, proname, proowner FROM pg_proc p
                    WHERE NOT EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_proc'::regclass, p.oid, 'e'))
         ) o (namespace, name, owner)
    WHERE o.namespace = to_regnamespace(quote_ident(schema_name)) AND (o.name = object_name::name OR object_name = '*')
      AND NOT pg_has_role(shunt.caller(), o.owner, 'USAGE')
    LIMIT 1;
    IF FOUND THEN
        PERFORM shunt.fail('42501', format('must be owner of %I.%I to place it', schema_name, theirs.name),
            format('Make the call as %s.', theirs.owner));
    END IF;
END
$$;

-- Forgets where a name was asked to be.
CREATE OR REPLACE FUNCTION shunt.unplace(its_schema text, its_name text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM shunt.rule WHERE (schema_name, object_name) = (its_schema, its_name);
    DELETE FROM shunt.division WHERE (schema_name, object_name) = (its_schema, its_name);
    DELETE FROM shunt.homebound WHERE relation = shunt.find_relation(its_schema, its_name);
END;

CREATE OR REPLACE PROCEDURE shunt.add_mapping(object_owner text, object_name text, target text, hold_writers boolean DEFAULT false)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.require_owner(f.schema_name, f.object_name), shunt.request('add_mapping', f.schema_name, f.object_name, target, hold_writers)
    FROM shunt.with_family(object_owner, add_mapping.object_name) f;
    PERFORM shunt.require_target(target);
    IF EXISTS (SELECT FROM shunt.division d WHERE (d.schema_name, d.object_name) = (object_owner, add_mapping.object_name)) THEN
        PERFORM shunt.fail('0A000', format('%I.%I is distributed, and cannot also be mapped', object_owner, object_name),
            'Gather it on one target with shunt.move_table.');
    END IF;
    DELETE FROM shunt.homebound WHERE relation IN (SELECT shunt.find_relation(f.schema_name, f.object_name) FROM shunt.with_family(object_owner, add_mapping.object_name) f);
    INSERT INTO shunt.rule SELECT f.*, add_mapping.target FROM shunt.with_family(object_owner, add_mapping.object_name) f ON CONFLICT DO NOTHING;
END
$$;
SELECT shunt.supersede('shunt.add_mapping(text, text, text)', 'shunt.add_mapping(text, text, text, boolean)');

CREATE OR REPLACE PROCEDURE shunt.remove_mapping(object_owner text, object_name text, target text DEFAULT NULL)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
BEGIN
    PERFORM shunt.require_owner(f.schema_name, f.object_name), shunt.request('remove_mapping', f.schema_name, f.object_name, target)
    FROM shunt.with_family(object_owner, object_name) f;
    IF target IS NULL THEN
        DELETE FROM shunt.division d WHERE (d.schema_name, d.object_name) IN (SELECT * FROM shunt.with_family(object_owner, object_name));
        IF FOUND THEN
            RETURN;
        END IF;
    ELSE
        PERFORM shunt.require_target(target);
    END IF;
    DELETE FROM shunt.rule r
    WHERE (r.schema_name, r.object_name) IN (SELECT * FROM shunt.with_family(object_owner, object_name)) AND r.target = coalesce(target, r.target);
    IF NOT FOUND THEN
        PERFORM shunt.fail('42704', format('%s.%s has no mapping%s', object_owner, object_name, ' to "' || target || '"'),
            'shunt.mappings lists them. A schema''s mapping is removed by the name ''*'', and a distributed table''s without a target.');
    END IF;
END
$$;

REVOKE EXECUTE ON PROCEDURE shunt.enable_routing, shunt.disable_routing, shunt.add_target, shunt.alter_target,
    shunt.remove_target, shunt.remove_mapping FROM PUBLIC;
