-- The procedure at home that distributes a table.

-- Resolves a table's name under the caller's search path. A name that home lacks goes to the first schema.
CREATE OR REPLACE FUNCTION shunt.resolve(table_name text, path text, OUT schema_name text, OUT object_name text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parts text[] := parse_ident(table_name);
BEGIN
    object_name := parts[cardinality(parts)]::name;
    schema_name := parts[cardinality(parts) - 1]::name;
    IF schema_name IS NULL THEN
        SELECT s.schema_name INTO schema_name FROM shunt.path_schemas(path) s
        ORDER BY shunt.find_relation(s.schema_name, object_name) IS NULL, s.rank LIMIT 1;
    END IF;
    IF schema_name IS NULL OR object_name IS NULL OR object_name = '*' OR cardinality(parts) > 2 THEN
        PERFORM shunt.fail('42602', format('%L does not name a table', table_name), 'Write it as schema.table.');
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION shunt.new_distribution(method text, targets text[], partitions integer, bounds text[]) RETURNS integer
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    width integer := coalesce(cardinality(targets), 0);
    fault text := CASE
        WHEN method NOT IN ('hash', 'hashtext', 'range', 'list', 'round_robin') THEN format('there is no method "%s"', method)
        WHEN width = 0 THEN 'neither targets nor colocate_with is given'
        WHEN partitions IS NOT NULL AND method NOT IN ('hash', 'hashtext') THEN format('method %s takes no partitions', method)
        WHEN partitions NOT BETWEEN width AND 32768 THEN format('partitions must be from %s, the number of targets, to 32768', width)
        WHEN method = 'hashtext' AND bit_count(coalesce(partitions, width)::bit(32)) <> 1 THEN
            format('method hashtext needs a power of two of partitions, not %s', coalesce(partitions, width))
        WHEN bounds IS NOT NULL AND method IN ('hash', 'hashtext', 'round_robin') THEN format('method %s takes no bounds', method)
        WHEN method IN ('range', 'list') AND coalesce(cardinality(bounds), 0) + 1 <> width THEN
            format('%s bounds need %s targets, not %s', coalesce(cardinality(bounds), 0), coalesce(cardinality(bounds), 0) + 1, width)
        WHEN EXISTS (SELECT FROM unnest(bounds) b WHERE b IS NULL) THEN 'a bound is NULL'
    END;
    modulus integer := CASE method WHEN 'hash' THEN coalesce(partitions, greatest(64, width)) WHEN 'hashtext' THEN coalesce(partitions, width) END;
    new_id integer;
BEGIN
    IF fault IS NOT NULL THEN
        PERFORM shunt.fail('22023', 'cannot distribute the table: ' || fault,
            'Methods hash, hashtext and round_robin take targets. Methods range and list take n bounds and n + 1 targets.');
    END IF;
    PERFORM shunt.require_target(t) FROM unnest(targets) t;
    targets := ARRAY(SELECT unnest(targets)); -- with subscripts from 1
    bounds := ARRAY(SELECT unnest(bounds));
    INSERT INTO shunt.distribution (method) VALUES (method) RETURNING id INTO new_id;
    INSERT INTO shunt.partition (distribution, number, target, modulus, remainder, bound)
    SELECT new_id, n, targets[n % width + 1], modulus, n % modulus, bounds[CASE method WHEN 'range' THEN n ELSE n + 1 END]
    FROM generate_series(0, coalesce(modulus, width) - 1) n;
    RETURN new_id;
END
$$;

CREATE OR REPLACE FUNCTION shunt.distribution_shape(distribution_id integer) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT d.method || array_agg(ROW(p.target, p.modulus, p.remainder, p.bound_key) ORDER BY p.number)::text
        FROM shunt.distribution d JOIN shunt.partition p ON p.distribution = d.id WHERE d.id = distribution_id GROUP BY d.method);

DROP FUNCTION IF EXISTS shunt.divide(text, text, text, text[], text, integer, text[], text);
CREATE OR REPLACE FUNCTION shunt.divide(path text, table_name text, key text, targets text[], method text,
                                        partitions integer, bounds text[], colocate_with text, hold_writers boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    t record := shunt.resolve(table_name, path);
    relation regclass;
    chosen shunt.distribution;
    existing shunt.division;
BEGIN
    PERFORM shunt.require_owner(f.schema_name, f.object_name), shunt.request('distribute_table', f.schema_name, f.object_name, holds_writers => hold_writers)
    FROM shunt.with_family(t.schema_name, t.object_name) f;

    IF colocate_with IS NULL THEN
        chosen.method := coalesce(method, 'hash');
        chosen.id := shunt.new_distribution(chosen.method, targets, partitions, bounds);
    ELSE
        SELECT d.* INTO chosen
        FROM shunt.resolve(colocate_with, path) JOIN shunt.division v USING (schema_name, object_name)
        JOIN shunt.distribution d ON d.id = v.distribution AND d.method <> 'round_robin';
        IF NOT FOUND THEN
            PERFORM shunt.fail('42809', format('%s is not distributed by a key', colocate_with), 'Distribute it first.');
        END IF;
        IF num_nonnulls(targets, partitions, bounds) > 0 OR method <> chosen.method THEN
            PERFORM shunt.fail('22023', 'colocate_with decides the method, targets, partitions and bounds', 'Leave those arguments out.');
        END IF;
    END IF;
    IF (key IS NULL) <> (chosen.method = 'round_robin') THEN
        PERFORM shunt.fail('22023', format('method %s %s', chosen.method, CASE WHEN key IS NULL THEN 'needs a key' ELSE 'takes no key' END),
            'Give key => ''column'' with every method but round_robin.');
    END IF;

    relation := shunt.find_relation(t.schema_name, t.object_name);
    IF relation IS NOT NULL THEN
        PERFORM shunt.bind_key(relation, key, chosen.id);
    END IF;
    SELECT * INTO existing FROM shunt.division v WHERE (v.schema_name, v.object_name) = (t.schema_name, t.object_name);
    IF NOT FOUND THEN
        PERFORM shunt.unplace(f.schema_name, f.object_name) FROM shunt.with_family(t.schema_name, t.object_name) f;
        INSERT INTO shunt.division SELECT f.*, chosen.id, key FROM shunt.with_family(t.schema_name, t.object_name) f ON CONFLICT DO NOTHING;
    ELSIF existing.key IS DISTINCT FROM key OR (colocate_with IS NOT NULL AND existing.distribution <> chosen.id)
          OR shunt.distribution_shape(existing.distribution) <> shunt.distribution_shape(chosen.id) THEN
        PERFORM shunt.fail('0A000', format('%I.%I is already distributed in another way', t.schema_name, t.object_name),
            'Change its targets with shunt.rebalance. For another key or method, call shunt.move_table(table, ''home'') and then this, in one transaction.');
    END IF;
END
$$;

-- This runs under the caller's search path, which it needs, and so names nothing without a schema.
CREATE OR REPLACE PROCEDURE shunt.distribute_table(table_name text, key text DEFAULT NULL, targets text[] DEFAULT NULL,
    method text DEFAULT NULL, partitions integer DEFAULT NULL, bounds text[] DEFAULT NULL, colocate_with text DEFAULT NULL,
    hold_writers boolean DEFAULT false)
LANGUAGE plpgsql SECURITY DEFINER
AS $$
BEGIN
    PERFORM shunt.divide(pg_catalog.current_setting('search_path'), table_name, key, targets, method, partitions, bounds, colocate_with, hold_writers);
END
$$;
SELECT shunt.supersede('shunt.distribute_table(text, text, text[], text, integer, text[], text)',
                       'shunt.distribute_table(text, text, text[], text, integer, text[], text, boolean)');
