-- Distribution keys: which columns can be one, and where a key's rows belong.

-- The widest type of the family of a table's column. It fails for a column that cannot be a key.
CREATE OR REPLACE FUNCTION shunt.key_type(relation regclass, key text) RETURNS regtype
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    a pg_attribute := (SELECT t FROM pg_attribute t WHERE attrelid = relation AND attname = key AND attnum > 0 AND NOT attisdropped);
    base regtype := a.atttypid;
BEGIN
    IF base IS NULL THEN
        PERFORM shunt.fail('42703', format('column "%s" of %s does not exist', key, relation), 'Give the key as a bare name, without quotes.');
    END IF;
    IF a.attgenerated <> '' THEN
        PERFORM shunt.fail('0A000', format('generated column "%s" cannot be a distribution key', key), 'Choose an ordinary column.');
    END IF;
    IF NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation) THEN
        PERFORM shunt.fail('0A000',
            format('column "%s" cannot be a distribution key because its collation %s is nondeterministic', key, a.attcollation::regcollation),
            'Choose another column, or give this one a deterministic collation.');
    END IF;
    WHILE (SELECT typtype = 'd' FROM pg_type WHERE oid = base) LOOP
        base := (SELECT typbasetype FROM pg_type WHERE oid = base);
    END LOOP;
    base := CASE WHEN base = ANY ('{int2,int4}'::regtype[]) THEN 'int8' WHEN base = 'varchar'::regtype THEN 'text' ELSE base END;
    IF base <> ALL ('{int8,text,uuid,date,timestamp,timestamptz,numeric}'::regtype[]) THEN
        PERFORM shunt.fail('0A000', format('column "%s" of type %s cannot be a distribution key', key, a.atttypid::regtype),
            'Choose a column of an integer type, numeric, text, varchar, uuid, date, timestamp or timestamptz, or use method => ''round_robin''.');
    END IF;
    RETURN base;
END
$$;

-- SQL that gives an expression's value in the binary format of key_type, and text in the database's encoding.
CREATE OR REPLACE FUNCTION shunt.key_sql(key_type regtype, expression text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
SELECT CASE WHEN key_type = 'text'::regtype THEN format('convert_to(%s::text, getdatabaseencoding())', expression)
            ELSE format('%s(%s::%s)', typsend, expression, key_type) END
FROM pg_type WHERE oid = key_type
$$;

-- A target enforces a unique or exclusion constraint only among its own rows, so each must compare the key for equality.
CREATE OR REPLACE FUNCTION shunt.require_local_constraints(relation regclass, key text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    wide record;
BEGIN
    SELECT r.relname, CASE WHEN i.indisprimary THEN 'primary key' WHEN i.indisexclusion THEN 'exclusion constraint'
                           WHEN k.oid IS NULL THEN 'unique index' ELSE 'unique constraint' END AS kind
    INTO wide
    FROM pg_index i JOIN pg_class r ON r.oid = i.indexrelid
    LEFT JOIN pg_constraint k ON (k.conrelid, k.conindid) = (i.indrelid, i.indexrelid) AND k.contype <> 'f'
    WHERE i.indrelid = relation AND (i.indisunique OR i.indisexclusion) AND NOT EXISTS (
        SELECT FROM generate_series(0, i.indnkeyatts - 1) n
        JOIN pg_attribute a ON (a.attrelid, a.attnum, a.attname) = (relation, i.indkey[n], key)
        LEFT JOIN pg_collation c ON c.oid = i.indcollation[n]
        LEFT JOIN pg_operator o ON o.oid = k.conexclop[n + 1]
        WHERE coalesce(c.collisdeterministic, true) AND coalesce(o.oprname, '=') = '=')
    ORDER BY r.relname LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    ELSIF key IS NULL THEN
        PERFORM shunt.fail('0A000', format('%s "%s" of %s cannot be enforced under round robin', wide.kind, wide.relname, relation),
            'Distribute the table by one of its columns, or drop it.');
    END IF;
    PERFORM shunt.fail('0A000',
        format('%s "%s" of %s does not include the distribution key "%s"', wide.kind, wide.relname, relation, key),
        format('No target could enforce it. Add "%s" to it, distribute by one of its columns, or keep the table whole with shunt.add_mapping.', key));
END
$$;

-- Checks a distributed table's key, and reads its distribution's bounds as values of the key's type.
CREATE OR REPLACE FUNCTION shunt.bind_key(relation regclass, key text, distribution_id integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO'
AS $$
DECLARE
    d shunt.distribution := (SELECT t FROM shunt.distribution t WHERE id = distribution_id);
    widest regtype := CASE WHEN key IS NOT NULL THEN shunt.key_type(relation, key) END;
    sound boolean;
BEGIN
    PERFORM shunt.require_local_constraints(relation, key);
    IF d.key_type <> widest THEN
        PERFORM shunt.fail('42804', format('key "%s" of %s is hashed and compared as %s, and the tables co-located with it use %s',
                                           key, relation, widest, d.key_type),
            'Give the keys the same type, or distribute the table on its own.');
    END IF;
    IF d.method = 'hashtext' AND widest <> ALL ('{text,int8,uuid}'::regtype[]) THEN
        PERFORM shunt.fail('0A000', format('method hashtext cannot take key "%s" of %s, whose equal values may print differently', key, relation),
            'Choose a column of text, varchar, uuid or an integer type.');
    END IF;
    IF d.key_type IS NOT NULL OR widest IS NULL THEN
        RETURN;
    END IF;
    UPDATE shunt.distribution SET key_type = widest WHERE id = d.id;
    EXECUTE format('UPDATE shunt.partition SET bound = bound::%s::text, bound_key = %s WHERE distribution = $1',
                   widest, shunt.key_sql(widest, 'bound')) USING d.id;
    EXECUTE format('SELECT bool_and(CASE $2 WHEN ''range'' THEN (a.bound COLLATE "C")::%1$s < b.bound::%1$s ELSE a.bound::%1$s <> b.bound::%1$s END) '
                   'FROM shunt.partition a JOIN shunt.partition b USING (distribution) '
                   'WHERE distribution = $1 AND a.number < b.number', widest) INTO sound USING d.id, d.method;
    IF NOT sound THEN
        PERFORM shunt.fail('22023', CASE d.method WHEN 'range' THEN 'range bounds must ascend' ELSE 'list bounds must differ' END,
            'Give each bound once. Text ranges are in the order of the "C" collation.');
    END IF;
END
$$;

-- The router calls this once the table exists at home, which an adopted one may not at the time of the call.
CREATE OR REPLACE FUNCTION shunt.bind_division(twin regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM shunt.require_claim();
    PERFORM shunt.bind_key(twin, d.key, d.distribution)
    FROM shunt.division d JOIN pg_class c ON c.relname = d.object_name JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = twin AND n.nspname = d.schema_name;
END
$$;

-- The number of the partition that holds the rows with this key.
-- A hash is PostgreSQL's own for partitions: satisfies_hash_partition agrees with it.
CREATE OR REPLACE FUNCTION shunt.partition_of(relation regclass, key anycompatible) RETURNS integer
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    d shunt.distribution := (
        SELECT t FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        JOIN shunt.division v ON (v.schema_name, v.object_name) = (n.nspname::text, c.relname::text)
        JOIN shunt.distribution t ON t.id = v.distribution WHERE c.oid = relation);
    value text := format('%L::%s', key, d.key_type); -- by way of text, so that no cast of the caller's runs here
    hash numeric;
    result integer;
BEGIN
    IF d.key_type IS NULL THEN
        PERFORM shunt.fail('42809', format('%s is not distributed by a key', relation), 'shunt.partitions lists the tables that are.');
    END IF;
    IF d.method = 'hash' THEN
        -- A record of one field hashes as the field does. Then comes hash_combine64(0, hash), read as unsigned.
        EXECUTE format('SELECT hash_record_extended(ROW(%s), %s)', value, x'7A5B22367996DCFD'::bigint) INTO hash;
        hash := CASE WHEN key IS NULL THEN 0 ELSE mod(hash + x'49A0F4DD15E5A8E3'::bigint + 2 ^ 64::numeric, 2 ^ 64::numeric) END;
    ELSIF d.method = 'hashtext' THEN
        EXECUTE format('SELECT coalesce(hashtext(%s::text) & %s::bigint, 0)', value, x'FFFFFFFF'::bigint) INTO hash;
    END IF;
    IF hash IS NOT NULL THEN
        RETURN (SELECT number FROM shunt.partition WHERE distribution = d.id AND mod(hash, modulus) = remainder);
    END IF;
    EXECUTE format(CASE d.method
        WHEN 'range' THEN 'SELECT number FROM shunt.partition WHERE distribution = $1 AND coalesce((bound COLLATE "C")::%1$s <= %2$s, true) '
                          'ORDER BY (bound COLLATE "C")::%1$s DESC NULLS LAST LIMIT 1'
        ELSE 'SELECT number FROM shunt.partition WHERE distribution = $1 AND (bound::%1$s = %2$s OR bound IS NULL) ORDER BY bound IS NULL LIMIT 1'
    END, d.key_type, value) INTO result USING d.id;
    RETURN result;
END
$$;
