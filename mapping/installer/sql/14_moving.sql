-- What the router calls while it moves rows and sequences. All of it runs with the caller's rights.

-- Makes changes from one home take turns here, and stops one that has been overtaken.
CREATE OR REPLACE FUNCTION shunt.begin_visit(router text, number bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    INSERT INTO shunt.visit AS v VALUES (router, number)
    ON CONFLICT (router_id) DO UPDATE SET change = number WHERE v.change <= number;
    IF NOT FOUND THEN
        PERFORM shunt.fail('40001', 'a later change of the layout has already reached this target',
            format('Retry. If home was restored from a backup, first run SELECT setval(''shunt.change_number'', %s) there.',
                   (SELECT change FROM shunt.visit WHERE router_id = router)));
    END IF;
END
$$;

-- Leaves out a table that was dropped, or whose OID another has taken.
CREATE OR REPLACE VIEW shunt.held AS
SELECT h.* FROM shunt.holding h
WHERE EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = h.relation AND t.tgname = 'shunt_fence');

-- Records that a home places a table here. With staged, the rows are those that this transaction loads.
CREATE OR REPLACE FUNCTION shunt.hold(held regclass, router text, new_token text, staged boolean) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO shunt.holding VALUES (held, router, new_token, CASE WHEN staged THEN pg_current_xact_id()::xid END)
    ON CONFLICT (relation) DO UPDATE SET (router_id, token, staged_by) = (excluded.router_id, excluded.token, excluded.staged_by);
END;

-- How a table here came by its rows, or NULL if there is no such table.
CREATE OR REPLACE FUNCTION shunt.inspect(inspected regclass, router text) RETURNS jsonb
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    h shunt.held := (SELECT t FROM shunt.held t WHERE relation = inspected);
    schema_name text := (SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                         WHERE c.oid = inspected AND c.relkind IN ('r', 'p'));
    result jsonb;
BEGIN
    IF schema_name IS NULL THEN
        RETURN NULL;
    END IF;
    IF h.router_id <> router THEN
        IF (schema_name, h.router_id) IN (SELECT a.schema_name, a.router_id FROM shunt.acceptance a) THEN
            PERFORM shunt.fail('55006', format('%s has been placed on this target by another home', inspected),
                format('If that home is gone, run CALL shunt.reject_mapping(%L, %L) on the target.', schema_name, h.router_id));
        END IF;
        h := NULL;
    END IF;
    EXECUTE format('SELECT jsonb_build_object(''stagedRows'', $1 IS NOT NULL AND EXISTS (SELECT FROM ONLY %1$s WHERE xmin = $1), '
                   '''otherRows'', EXISTS (SELECT FROM ONLY %1$s WHERE xmin IS DISTINCT FROM $1))', inspected)
    INTO result USING h.staged_by;
    RETURN result || jsonb_build_object('token', h.token, 'staged', h.staged_by IS NOT NULL);
END
$$;

-- Truncates without firing triggers.
CREATE OR REPLACE FUNCTION shunt.empty_tables(tables regclass[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    before text;
    after text;
BEGIN
    SELECT string_agg(format('ALTER TABLE %s DISABLE TRIGGER %I;', tgrelid::regclass, tgname), ''),
           string_agg(format('ALTER TABLE %s ENABLE %s TRIGGER %I;', tgrelid::regclass,
                             CASE tgenabled WHEN 'A' THEN 'ALWAYS' WHEN 'R' THEN 'REPLICA' END, tgname), '')
    INTO before, after
    FROM pg_trigger WHERE tgrelid = ANY (tables) AND tgtype & 32 <> 0 AND tgenabled <> 'D';
    EXECUTE concat(before, 'TRUNCATE ', array_to_string(tables, ', '), ';', after);
END
$$;

-- SQL that gives an integer for a row of a table, the same in any database. It rests on TimeZone and the portable settings.
CREATE OR REPLACE FUNCTION shunt.row_hash_sql(relation regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT format('hashint8(hash_record_extended(ROW(%s), 0))', string_agg(format(CASE
           WHEN atttypid = ANY ('{bool,int2,int4,int8,uuid,date,timestamp,timestamptz,bytea}'::regtype[]) THEN '%I'
           WHEN atttypid = ANY ('{text,varchar,bpchar}'::regtype[]) THEN '%I COLLATE "C"'
           ELSE 'ROW(%I)::text COLLATE "C"' END, attname), ', ' ORDER BY attname))
FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
$$;

-- The count and the sum of the hashes of the rows that meet a condition. Those of several sets add up to that of their union.
DROP FUNCTION IF EXISTS shunt.digest(regclass);
CREATE OR REPLACE FUNCTION shunt.digest(relation regclass, condition text DEFAULT 'true') RETURNS jsonb
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    result jsonb;
BEGIN
    EXECUTE format('SELECT jsonb_build_object(''rows'', count(*), ''sum'', sum(%s)) FROM %s %s WHERE %s', shunt.row_hash_sql(relation),
                   (SELECT 'ONLY' FROM pg_class WHERE oid = relation AND relkind = 'r'), relation, condition) INTO result;
    RETURN result;
END
$$;
SELECT shunt.make_portable('shunt.digest(regclass, text)');

-- Returns a sequence's state, and keeps nextval waiting until the transaction ends.
CREATE OR REPLACE FUNCTION shunt.hold_sequence(sequence regclass) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    s pg_sequence := (SELECT q FROM pg_sequence q WHERE seqrelid = sequence);
    result jsonb;
BEGIN
    EXECUTE format('ALTER SEQUENCE %s INCREMENT BY %s', sequence, s.seqincrement); -- LOCK refuses a sequence
    EXECUTE format('SELECT jsonb_build_object(''last'', last_value, ''called'', is_called) FROM %s', sequence) INTO result;
    RETURN result || jsonb_build_object('step', s.seqincrement, 'ascends', s.seqincrement > 0, 'cycles', s.seqcycle,
                                        'limit', CASE WHEN s.seqincrement > 0 THEN s.seqmax ELSE s.seqmin END);
END
$$;

-- Unlike a bare setval, this rolls back with the transaction, and voids the values that sessions have cached.
CREATE OR REPLACE FUNCTION shunt.set_sequence(sequence regclass, last bigint, called boolean, cycles boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('ALTER SEQUENCE %s %s CYCLE RESTART', sequence, CASE WHEN NOT cycles THEN 'NO' END);
    PERFORM setval(sequence, greatest(seqmin, least(seqmax, last)), called) FROM pg_sequence WHERE seqrelid = sequence;
END
$$;

-- Makes nextval fail on a copy of a sequence that another database owns.
CREATE OR REPLACE FUNCTION shunt.exhaust_sequence(sequence regclass) RETURNS void
LANGUAGE sql
RETURN (SELECT shunt.set_sequence(sequence, CASE WHEN seqincrement > 0 THEN seqmax ELSE seqmin END, true, false)
        FROM pg_sequence WHERE seqrelid = sequence);
