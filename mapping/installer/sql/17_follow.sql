-- How the layout follows a client's DDL, in the client's transaction.
--
-- These functions are open to all. They record only what is true of the catalog, or what an object's owner says of it.

-- Waits for other transactions' changes, of the layout and of definitions. An older snapshot than theirs fails.
CREATE OR REPLACE FUNCTION shunt.take_turn() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(shunt.turn_lock());
    IF EXISTS (SELECT FROM shunt.move) THEN -- the last change may still be tidying
        BEGIN
            PERFORM pg_advisory_xact_lock_shared(shunt.keeper_lock());
            RAISE no_data_found; -- gives the lock back
        EXCEPTION WHEN no_data_found THEN
        END;
    END IF;
    IF current_setting('transaction_isolation') NOT LIKE 'read %' AND NOT current_setting('transaction_read_only')::boolean THEN
        PERFORM FROM shunt.installation FOR SHARE;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION shunt.layout_version() RETURNS bigint
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT version FROM shunt.installation $$;

-- Makes the transaction a change of the layout, and returns its number, of which it has only one.
CREATE OR REPLACE FUNCTION shunt.own_change() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.take_turn();
    IF NOT shunt.holds_lock(pg_backend_pid(), shunt.flight_lock()) THEN
        PERFORM pg_advisory_xact_lock(shunt.flight_lock());
        UPDATE shunt.installation SET version = nextval('shunt.change_number');
        NOTIFY shunt;
    END IF;
    RETURN shunt.layout_version();
END
$$;

CREATE OR REPLACE FUNCTION shunt.is_defined(kind text, schema_name text, object_name text) RETURNS boolean
LANGUAGE sql STABLE
RETURN CASE kind WHEN 'schema' THEN EXISTS (SELECT FROM pg_namespace WHERE nspname = schema_name)
                 WHEN 'function' THEN EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
                                              WHERE (n.nspname, p.proname) = (schema_name::name, object_name::name))
                 ELSE shunt.find_relation(schema_name, object_name) IS NOT NULL END;

-- The holders that serve, or those that do not.
CREATE OR REPLACE FUNCTION shunt.holders(holders jsonb, serving boolean) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(jsonb_agg(h), '[]') FROM jsonb_array_elements(holders) h WHERE (h ->> 'state' = 'current') = serving);

-- Gives a name its serving holders. Rows that an earlier object of the name left on other targets are not among its own.
CREATE OR REPLACE FUNCTION shunt.put_placement(p shunt.placement) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO shunt.placement AS earlier SELECT (p).*
    ON CONFLICT (schema_name, object_name, kind) DO UPDATE
    SET (distribution, key, signature, holders) = (excluded.distribution, excluded.key, excluded.signature, excluded.holders || (
        SELECT coalesce(jsonb_agg(CASE h ->> 'state' WHEN 'kept' THEN h || '{"state": "released"}' ELSE h END), '[]')
        FROM jsonb_array_elements(shunt.holders(earlier.holders, false)) h
        WHERE NOT excluded.holders @> jsonb_build_array(jsonb_build_object('target', h -> 'target'))));
    DELETE FROM shunt.placement WHERE holders = '[]';
END;

-- Maps a name to some targets, unless its schema's mapping does just that.
CREATE OR REPLACE FUNCTION shunt.map_to(its_schema text, its_name text, targets text[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO shunt.rule SELECT its_schema, its_name, unnest(targets)
    WHERE targets <> ARRAY(SELECT target FROM shunt.rule WHERE (schema_name, object_name) = (its_schema, '*') ORDER BY 1)
    ON CONFLICT DO NOTHING;
END;

-- Maps or distributes a table as the placed members of its family are.
CREATE OR REPLACE FUNCTION shunt.follow_family(table_schema text, table_name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    twin regclass := shunt.find_relation(table_schema, table_name);
    p shunt.placement := (SELECT t FROM shunt.family(twin) f JOIN shunt.placement t USING (schema_name, object_name)
                          WHERE t.kind = 'table' AND t.holders @> '[{"state": "current"}]' LIMIT 1);
BEGIN
    PERFORM shunt.require_owner(table_schema, table_name), shunt.own_change();
    IF p.distribution IS NULL THEN
        PERFORM shunt.map_to(table_schema, table_name, ARRAY(SELECT h ->> 'target' FROM jsonb_array_elements(shunt.holders(p.holders, true)) h ORDER BY 1));
    ELSE
        INSERT INTO shunt.division VALUES (table_schema, table_name, p.distribution, p.key) ON CONFLICT DO NOTHING;
        PERFORM shunt.bind_key(twin, p.key, p.distribution);
    END IF;
END
$$;

-- Follows an object to its new name, or forgets it if that is empty. A schema goes by the name '*'.
-- Copies that no longer serve keep the old name, as they do on their targets.
CREATE OR REPLACE FUNCTION shunt.follow_name(object_kind text, old_schema text, old_name text, new_schema text, new_name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p shunt.placement := (SELECT t FROM shunt.placement t WHERE (schema_name, object_name, kind) = (old_schema, old_name, object_kind));
    vacated boolean := NOT shunt.is_defined(object_kind, old_schema, old_name);
    targets text[] := ARRAY(SELECT h ->> 'target' FROM jsonb_array_elements(shunt.holders(p.holders, true)) h ORDER BY 1);
BEGIN
    PERFORM shunt.own_change();
    IF new_name <> '' AND (vacated OR object_kind = 'function') AND shunt.is_defined(object_kind, new_schema, new_name) THEN
        PERFORM shunt.require_owner(new_schema, new_name);
        INSERT INTO shunt.rule SELECT new_schema, new_name, target FROM shunt.rule
        WHERE (schema_name, object_name) = (old_schema, old_name) ON CONFLICT DO NOTHING;
        IF p.distribution IS NOT NULL THEN
            UPDATE shunt.division SET (schema_name, object_name) = (new_schema, new_name) WHERE (schema_name, object_name) = (old_schema, old_name);
        ELSIF object_kind <> 'sequence' THEN
            PERFORM shunt.map_to(new_schema, new_name, targets); -- it may have left its schema's mapping
        END IF;
        IF targets <> '{}' THEN
            PERFORM shunt.put_placement((new_schema, new_name, p.kind, p.distribution, p.key, p.signature, shunt.holders(p.holders, true)));
        END IF;
    END IF;
    IF NOT vacated THEN
        RETURN;
    END IF;
    UPDATE shunt.placement SET (distribution, key, holders) = (NULL, NULL, shunt.holders(holders, false))
    WHERE (schema_name, object_name, kind) = (old_schema, old_name, object_kind) AND targets <> '{}';
    DELETE FROM shunt.placement WHERE holders = '[]';
    DELETE FROM shunt.division WHERE (schema_name, object_name) = (old_schema, old_name) AND object_kind = 'table';
    DELETE FROM shunt.distribution WHERE id NOT IN (SELECT distribution FROM shunt.division);
    DELETE FROM shunt.rule WHERE (schema_name, object_name) = (old_schema, old_name) AND (old_name = '*') = (object_kind = 'schema')
        AND NOT EXISTS (SELECT FROM shunt.placements WHERE (object_owner, object_name, state) = (old_schema, old_name, 'current'));
END
$$;

-- Checks a distributed table's key, under the name that it now has.
CREATE OR REPLACE FUNCTION shunt.follow_key(table_schema text, table_name text, new_key text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    twin regclass := shunt.find_relation(table_schema, table_name);
    d shunt.division := (SELECT t FROM shunt.division t WHERE (schema_name, object_name) = (table_schema, table_name));
BEGIN
    IF d.key <> new_key AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = twin AND attname = d.key) THEN
        PERFORM shunt.require_owner(table_schema, table_name), shunt.own_change();
        UPDATE shunt.division SET key = new_key WHERE (schema_name, object_name) = (table_schema, table_name);
        UPDATE shunt.placement SET key = new_key WHERE (schema_name, object_name, kind) = (table_schema, table_name, 'table');
        d.key := new_key;
    END IF;
    PERFORM shunt.bind_key(twin, d.key, d.distribution) WHERE d.distribution IS NOT NULL;
EXCEPTION WHEN datatype_mismatch THEN
    PERFORM shunt.fail('0A000', format('the new type of "%s", the distribution key of %s, would place its rows otherwise', d.key, twin),
        'Keep to a type of the same family, or distribute a new table and copy the rows into it.');
END
$$;

-- Records the holders of a sequence, or of an object that a mapping covers by itself or by its schema.
CREATE OR REPLACE FUNCTION shunt.follow_holders(object_kind text, object_schema text, name text, holders jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    relation regclass := CASE WHEN object_kind <> 'function' THEN shunt.find_relation(object_schema, name) END;
    d shunt.division := (SELECT t FROM shunt.division t WHERE (schema_name, object_name, object_kind) = (object_schema, name, 'table'));
BEGIN
    PERFORM shunt.require_owner(object_schema, name), shunt.own_change();
    IF NOT shunt.is_defined(object_kind, object_schema, name)
       OR NOT pg_has_role(shunt.caller(), (SELECT relowner FROM pg_class WHERE oid = relation), 'MEMBER')
       OR object_kind = 'table' AND shunt.is_placed(relation)
       OR object_kind <> 'sequence' AND EXISTS (
           SELECT h ->> 'target' FROM jsonb_array_elements(holders) h
           EXCEPT SELECT target FROM shunt.rule WHERE schema_name = object_schema AND object_name IN ('*', name)
           EXCEPT SELECT target FROM shunt.partition WHERE distribution = d.distribution) THEN
        PERFORM shunt.fail('42501', format('%s may not place %I.%I', shunt.caller(), object_schema, name), 'Run the statement as its owner.');
    END IF;
    PERFORM shunt.put_placement((object_schema, name, object_kind, d.distribution, d.key, shunt.signature(relation), holders));
END
$$;

-- Records that the targets have a twin's definition.
CREATE OR REPLACE FUNCTION shunt.follow_signature(twin_schema text, twin_name text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    c pg_class := (SELECT t FROM pg_class t WHERE oid = shunt.find_relation(twin_schema, twin_name));
    digest text := shunt.signature(c.oid);
BEGIN
    PERFORM shunt.own_change();
    UPDATE shunt.placement SET signature = digest WHERE (schema_name, object_name) = (twin_schema, twin_name) AND signature <> digest;
    IF FOUND AND NOT pg_has_role(shunt.caller(), c.relowner, 'MEMBER') AND NOT EXISTS (
        SELECT FROM aclexplode(c.relacl) WHERE is_grantable AND pg_has_role(shunt.caller(), grantee, 'USAGE')) THEN
        PERFORM shunt.fail('42501', format('must be owner of %s to change its definition on its targets', c.oid::regclass),
            format('Run the statement as a member of %s.', c.relowner::regrole));
    END IF;
END
$$;

-- A foreign key from a table at home to a twin, which its transaction must go on to place. No row is ever committed.
CREATE TABLE IF NOT EXISTS shunt.split_key (child oid NOT NULL, name name NOT NULL, message text NOT NULL, hint text NOT NULL);

CREATE OR REPLACE FUNCTION shunt.require_placing() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF EXISTS (SELECT FROM pg_constraint WHERE (conrelid, conname) = (NEW.child, NEW.name)) AND NOT EXISTS (
        SELECT FROM shunt.pending WHERE shunt.name_of(NEW.child) ->> 'schema' = schema_name
                                    AND object_name IN ('*', shunt.name_of(NEW.child) ->> 'object')) THEN
        PERFORM shunt.fail('0A000', NEW.message, NEW.hint);
    END IF;
    DELETE FROM shunt.split_key;
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION shunt.await_placing(child regclass, name text, message text, hint text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ INSERT INTO shunt.split_key VALUES (child, name, message, hint) $$;

-- On a target: records a table that its owner has just created for a home.
CREATE OR REPLACE FUNCTION shunt.hold_new(held regclass, router text, token text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF held IN (SELECT relation FROM shunt.held) OR NOT EXISTS (
        SELECT FROM pg_class c JOIN shunt.acceptance a ON (a.schema_name, a.router_id) = (shunt.name_of(held) ->> 'schema', router)
        WHERE c.oid = held AND pg_has_role(shunt.caller(), c.relowner, 'MEMBER')) THEN
        PERFORM shunt.fail('42501', format('%s cannot be placed here', held), 'Create it as its owner, in a schema that this target accepts.');
    END IF;
    PERFORM shunt.hold(held, router, token, false);
END
$$;

-- On a target: drops a schema that home no longer has, unless it holds anything or is not the caller's.
CREATE OR REPLACE FUNCTION shunt.drop_empty_schema(schema_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('DROP SCHEMA IF EXISTS %I', schema_name);
EXCEPTION WHEN dependent_objects_still_exist OR insufficient_privilege THEN
END
$$;

-- Takes each ddl.Lock of a UTF-8 document. What cannot be locked is left to the statement, which words its own error.
CREATE OR REPLACE FUNCTION shunt.lock_tables(locks bytea) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    l jsonb;
    relation regclass;
BEGIN
    FOR l IN SELECT jsonb_array_elements(convert_from(locks, 'UTF8')::jsonb) LOOP
        BEGIN
            relation := shunt.find_relation(l -> 'table' ->> 'schema', l -> 'table' ->> 'object');
            CONTINUE WHEN NOT EXISTS (SELECT FROM pg_class WHERE oid = relation AND relkind IN ('r', 'p'));
            EXECUTE format('LOCK %s %I.%I IN %s MODE', CASE WHEN (l -> 'only')::boolean THEN 'ONLY' END,
                           l -> 'table' ->> 'schema', l -> 'table' ->> 'object', l ->> 'mode');
        EXCEPTION WHEN insufficient_privilege OR undefined_table OR invalid_schema_name THEN
        END;
    END LOOP;
END
$$;

-- Gives up before the wait could be taken for a deadlock. NOWAIT would seldom succeed on a busy table.
CREATE OR REPLACE FUNCTION shunt.try_lock_tables(locks bytea) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms'
AS $$
BEGIN
    PERFORM shunt.lock_tables(locks);
    RETURN true;
EXCEPTION WHEN lock_not_available THEN
    RETURN false;
END
$$;

-- Home's copies of the targets' sequences that are no longer at their last values.
CREATE OR REPLACE FUNCTION shunt.revived_sequences() RETURNS TABLE (sequence regclass, last bigint)
LANGUAGE sql
BEGIN ATOMIC
    WITH copies AS MATERIALIZED (
        SELECT seqrelid, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END AS last
        FROM pg_sequence WHERE seqrelid IN (SELECT shunt.placed_relations()))
    SELECT seqrelid::regclass, last FROM copies WHERE pg_sequence_last_value(seqrelid) IS DISTINCT FROM last;
END;

-- Retires them again, which a rollback does not undo, and returns their names.
CREATE OR REPLACE FUNCTION shunt.retire_revived() RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM shunt.revived_sequences()) THEN
        RETURN NULL;
    END IF;
    PERFORM shunt.take_turn(); -- a change of the layout may just have given one to home
    RETURN (SELECT string_agg(sequence::text, ', ') FROM shunt.revived_sequences() WHERE setval(sequence, last) IS NOT NULL);
END
$$;
