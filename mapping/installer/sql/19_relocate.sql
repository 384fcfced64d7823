-- The procedures at home that move rows which are already placed.
-- Each runs under the caller's search path, which it needs, and so names nothing without a schema.

-- A table, and all that must be where it is: its family, and the tables that are co-located with it.
CREATE OR REPLACE FUNCTION shunt.companions(its_schema text, its_name text) RETURNS TABLE (schema_name text, object_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT * FROM shunt.with_family(its_schema, its_name)
    UNION SELECT o.schema_name, o.object_name FROM shunt.division v JOIN shunt.division o USING (distribution)
          WHERE (v.schema_name, v.object_name) = (its_schema, its_name);
END;

CREATE OR REPLACE FUNCTION shunt.relocate(path text, table_name text, target text, hold_writers boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    t record := shunt.resolve(table_name, path);
    member record;
BEGIN
    PERFORM shunt.request('move_table');
    IF target IS DISTINCT FROM 'home' THEN
        PERFORM shunt.require_target(target);
    END IF;
    IF shunt.find_relation(t.schema_name, t.object_name) IS NULL THEN
        PERFORM shunt.fail('42P01', format('relation "%s" does not exist', table_name), 'Write its name as in SQL.');
    END IF;
    FOR member IN SELECT * FROM shunt.companions(t.schema_name, t.object_name) ORDER BY 1, 2 LOOP
        PERFORM shunt.require_owner(member.schema_name, member.object_name),
                shunt.request('move_table', member.schema_name, member.object_name, holds_writers => hold_writers),
                shunt.unplace(member.schema_name, member.object_name);
        IF target <> 'home' THEN
            INSERT INTO shunt.rule VALUES (member.schema_name, member.object_name, target);
        ELSIF EXISTS (SELECT FROM shunt.rule r WHERE (r.schema_name, r.object_name) = (member.schema_name, '*')) THEN
            INSERT INTO shunt.homebound SELECT shunt.find_relation(member.schema_name, member.object_name);
        END IF;
    END LOOP;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.move_table(table_name text, target text, hold_writers boolean DEFAULT false)
LANGUAGE plpgsql SECURITY DEFINER
AS $$ BEGIN PERFORM shunt.relocate(pg_catalog.current_setting('search_path'), table_name, target, hold_writers); END $$;

CREATE OR REPLACE FUNCTION shunt.division_of(schema_name text, object_name text) RETURNS shunt.division
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    v shunt.division := (SELECT d FROM shunt.division d WHERE (d.schema_name, d.object_name) = (schema_name, object_name));
BEGIN
    IF v IS NULL THEN
        PERFORM shunt.fail('42809', format('%I.%I is not distributed', schema_name, object_name),
            'shunt.partitions lists the tables that are. Use shunt.distribute_table or shunt.move_table for any other.');
    END IF;
    RETURN v;
END
$$;

-- Begins a call on a table's distribution, and returns that. Unless rows move, no target is concerned.
CREATE OR REPLACE FUNCTION shunt.request_partitions(action text, path text, table_name text, rows_move boolean, hold_writers boolean)
RETURNS shunt.distribution
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v shunt.division;
BEGIN
    PERFORM shunt.request(action);
    SELECT d.* INTO v FROM shunt.resolve(table_name, path) t, shunt.division_of(t.schema_name, t.object_name) d;
    PERFORM shunt.require_owner(schema_name, object_name),
            CASE WHEN rows_move THEN shunt.request(action, schema_name, object_name, holds_writers => hold_writers) END
    FROM shunt.companions(v.schema_name, v.object_name) ORDER BY schema_name, object_name;
    RETURN (SELECT d FROM shunt.distribution d WHERE id = v.distribution);
END
$$;

CREATE OR REPLACE FUNCTION shunt.require_partition(distribution_id integer, wanted integer) RETURNS shunt.partition
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    p shunt.partition := (SELECT t FROM shunt.partition t WHERE (distribution, number) = (distribution_id, wanted));
BEGIN
    IF p IS NULL THEN
        PERFORM shunt.fail('42704', format('partition %s does not exist', coalesce(wanted::text, 'NULL')),
            format('Choose one from 0 to %s, as shunt.partitions lists them.', (SELECT max(number) FROM shunt.partition WHERE distribution = distribution_id)));
    END IF;
    RETURN p;
END
$$;

CREATE OR REPLACE FUNCTION shunt.assign_partition(d shunt.distribution, moved integer, new_target text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF new_target = 'home' THEN
        PERFORM shunt.fail('0A000', 'a partition cannot be at home', 'Bring the whole table home with shunt.move_table.');
    END IF;
    PERFORM shunt.require_partition(d.id, moved), shunt.require_target(new_target);
    UPDATE shunt.partition SET target = new_target WHERE (distribution, number) = (d.id, moved);
END
$$;

CREATE OR REPLACE PROCEDURE shunt.move_partition(table_name text, partition integer, target text, hold_writers boolean DEFAULT false)
LANGUAGE plpgsql SECURITY DEFINER
AS $$
BEGIN
    PERFORM shunt.assign_partition(
        shunt.request_partitions('move_partition', pg_catalog.current_setting('search_path'), table_name, true, hold_writers), partition, target);
END
$$;

-- Gives the keys from at upwards, or that one of a list's, or else half of the hashes, to a new partition.
CREATE OR REPLACE FUNCTION shunt.split(d shunt.distribution, number integer, at text, target text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET DateStyle = 'ISO'
AS $$
#variable_conflict use_variable
DECLARE
    old shunt.partition := shunt.require_partition(d.id, number);
    new shunt.partition := old;
    fault text := CASE
        WHEN d.method = 'round_robin' THEN 'a round-robin table has no keys to divide'
        WHEN old.modulus > 1 << 19 THEN 'it is already the smallest that a partition can be'
        WHEN old.modulus IS NOT NULL AND at IS NOT NULL THEN format('method %s takes no at', d.method)
        WHEN old.modulus IS NULL AND at IS NULL THEN format('method %s needs at', d.method)
    END;
BEGIN
    IF fault IS NULL AND at IS NOT NULL THEN
        EXECUTE format('SELECT $1::%s::text, %s', d.key_type, shunt.key_sql(d.key_type, '$1')) INTO new.bound, new.bound_key USING at;
        EXECUTE format('SELECT ''partition '' || number || '' already has that bound'' FROM shunt.partition WHERE distribution = $1 AND bound::%1$s = $2::%1$s',
                       d.key_type) INTO fault USING d.id, new.bound;
        fault := coalesce(fault, (
            SELECT format('the key %s is in partition %s', new.bound, holder)
            FROM shunt.division v, shunt.partition_of(shunt.find_relation(v.schema_name, v.object_name), new.bound) holder
            WHERE v.distribution = d.id AND shunt.find_relation(v.schema_name, v.object_name) IS NOT NULL AND holder <> number LIMIT 1));
    END IF;
    IF fault IS NOT NULL THEN
        PERFORM shunt.fail('22023', format('cannot split partition %s: %s', number, fault),
            'A hash partition is halved. A range is split at a key inside it, and the rest of a list gives up one value.');
    END IF;
    new.number := (SELECT max(p.number) + 1 FROM shunt.partition p WHERE p.distribution = d.id);
    new.modulus := old.modulus * 2;
    new.remainder := old.remainder + old.modulus;
    UPDATE shunt.partition p SET modulus = new.modulus WHERE (p.distribution, p.number) = (d.id, number);
    INSERT INTO shunt.partition SELECT new.*;
    PERFORM shunt.assign_partition(d, new.number, coalesce(target, old.target));
    RAISE NOTICE 'partition % is split from partition %, for %', new.number, number, coalesce(target, old.target);
END
$$;

CREATE OR REPLACE PROCEDURE shunt.split_partition(table_name text, partition integer, at text DEFAULT NULL, target text DEFAULT NULL,
                                                  hold_writers boolean DEFAULT false)
LANGUAGE plpgsql SECURITY DEFINER
AS $$
BEGIN
    PERFORM shunt.split(
        shunt.request_partitions('split_partition', pg_catalog.current_setting('search_path'), table_name, target IS NOT NULL, hold_writers),
        partition, at, target);
END
$$;

-- The fewest moves after which the targets' counts of partitions differ by one at most.
-- Round robin gets a new partition, which has no source, for each target that would be left without.
CREATE OR REPLACE FUNCTION shunt.even_out(distribution_id integer, targets text[]) RETURNS TABLE (partition integer, source text, target text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
BEGIN
    targets := coalesce(targets, ARRAY(SELECT name FROM shunt.target ORDER BY name));
    IF cardinality(targets) = 0 OR cardinality(targets) <> (SELECT count(DISTINCT t) FROM unnest(targets) t) THEN
        PERFORM shunt.fail('22023', 'targets must name one target or more, each once', 'Leave it out to use all of shunt.targets.');
    END IF;
    PERFORM shunt.require_target(t) FROM unnest(targets) t;
    RETURN QUERY
    WITH present AS (
        SELECT number, target FROM shunt.partition WHERE distribution = distribution_id
    ), part AS (
        TABLE present
        UNION ALL SELECT generate_series((SELECT count(*) FROM present)::integer, cardinality(targets) - 1), NULL
                  FROM shunt.distribution WHERE (id, method) = (distribution_id, 'round_robin')
    ), quota AS ( -- those that have most keep the odd ones
        SELECT t.name, t.rank, has, total / cardinality(targets)
               + (row_number() OVER (ORDER BY has DESC, t.rank) <= total % cardinality(targets))::integer AS due
        FROM unnest(targets) WITH ORDINALITY t (name, rank), (SELECT count(*) FROM part) n (total),
             LATERAL (SELECT count(*) FROM part WHERE target = t.name) h (has)
    ), surplus AS (
        SELECT number, target, row_number() OVER (ORDER BY number) AS n
        FROM (SELECT *, row_number() OVER (PARTITION BY target ORDER BY number) AS nth FROM part) p LEFT JOIN quota q ON q.name = p.target
        WHERE nth > coalesce(due, 0)
    ), room AS (
        SELECT name, row_number() OVER (ORDER BY rank) AS n FROM quota, generate_series(1, due - has)
    )
    SELECT number, target, name FROM surplus JOIN room USING (n) ORDER BY number;
END
$$;

CREATE OR REPLACE FUNCTION shunt.rebalance_plan(relation regclass, targets text[] DEFAULT NULL) RETURNS TABLE (partition integer, source text, target text)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT e.* FROM shunt.name_of(relation) n, shunt.division_of(n ->> 'schema', n ->> 'object') v, shunt.even_out(v.distribution, targets) e $$;

CREATE OR REPLACE FUNCTION shunt.level(d shunt.distribution, targets text[], dry_run boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    step record;
BEGIN
    FOR step IN SELECT * FROM shunt.even_out(d.id, targets) LOOP
        RAISE NOTICE 'partition % %', step.partition,
            concat(CASE WHEN dry_run THEN 'would move' ELSE 'moves' END, ' from ' || step.source, ' to ', step.target);
        CONTINUE WHEN dry_run;
        INSERT INTO shunt.partition VALUES (d.id, step.partition, step.target) ON CONFLICT (distribution, number) DO UPDATE SET target = step.target;
    END LOOP;
    IF NOT FOUND THEN
        RAISE NOTICE 'the targets are already even' USING HINT = 'To spread the rows more finely, call shunt.split_partition.';
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.rebalance(table_name text, targets text[] DEFAULT NULL, dry_run boolean DEFAULT false, hold_writers boolean DEFAULT false)
LANGUAGE plpgsql SECURITY DEFINER
AS $$
BEGIN
    PERFORM shunt.level(
        shunt.request_partitions('rebalance', pg_catalog.current_setting('search_path'), table_name, dry_run IS FALSE, hold_writers),
        targets, dry_run IS NOT FALSE);
END
$$;

CREATE OR REPLACE FUNCTION shunt.request_refresh(path text, table_name text, target text, source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    t record := shunt.resolve(table_name, path);
    copies text[];
BEGIN
    PERFORM shunt.request('refresh_copy');
    SELECT array_agg(h.target ORDER BY h.target) INTO copies FROM shunt.placement p, jsonb_to_recordset(p.holders) h (target text, state text)
    WHERE (p.schema_name, p.object_name, p.kind, h.state) = (t.schema_name, t.object_name, 'table', 'current') AND p.distribution IS NULL;
    source := coalesce(source, (array_remove(copies, target))[1]);
    IF (copies @> ARRAY[target, source] AND source <> target) IS NOT TRUE THEN
        PERFORM shunt.fail('22023', format('%I.%I has no copy on "%s" with another to refresh it from', t.schema_name, t.object_name, target),
            'shunt.placements lists its copies. Give one as target, and another as source.');
    END IF;
    PERFORM shunt.require_owner(f.schema_name, f.object_name), shunt.request('refresh_copy', f.schema_name, f.object_name, target, true),
            shunt.request('refresh_from', f.schema_name, f.object_name, source)
    FROM shunt.with_family(t.schema_name, t.object_name) f;
END
$$;

CREATE OR REPLACE PROCEDURE shunt.refresh_copy(table_name text, target text, source text DEFAULT NULL)
LANGUAGE plpgsql SECURITY DEFINER
AS $$ BEGIN PERFORM shunt.request_refresh(pg_catalog.current_setting('search_path'), table_name, target, source); END $$;

REVOKE EXECUTE ON PROCEDURE shunt.move_table, shunt.move_partition, shunt.split_partition, shunt.rebalance, shunt.refresh_copy FROM PUBLIC;
