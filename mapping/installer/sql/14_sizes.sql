-- Counting the rows of tables and partitions.

-- The percentage of a table, or of a partitioned table's leaves, that a sample of so many pages takes.
CREATE OR REPLACE FUNCTION shunt.sample_share(relation regclass, pages integer) RETURNS float8
LANGUAGE sql
RETURN (SELECT least(100, 100.0 * pages * current_setting('block_size')::integer / greatest(sum(pg_relation_size(relid)), pg_relation_size(relation), 1))
        FROM pg_partition_tree(relation));

-- On a target: a table's rows and their bytes, by an expression's value. They are exact up to 16,384 pages, and from a sample of that size beyond.
CREATE OR REPLACE FUNCTION shunt.measure(relation regclass, partition_sql text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    header constant integer := 24;
    result jsonb;
BEGIN
    EXECUTE format('SELECT jsonb_object_agg(number, jsonb_build_object(''rows'', (n * 100 / $1)::bigint, ''bytes'', (bytes * 100 / $1)::bigint)) '
                   'FROM (SELECT %s, count(*), sum(%s::bigint%s) FROM %s TABLESAMPLE SYSTEM ($1) GROUP BY 1) s (number, n, bytes)',
                   partition_sql || '::integer', header,
                   (SELECT string_agg(format(' + coalesce(pg_column_size(%I), 0)', attname), '') FROM pg_attribute
                    WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped), relation)
    INTO result USING shunt.sample_share(relation, 16384);
    RETURN result;
END
$$;

-- At home: replaces the measurements.
CREATE OR REPLACE FUNCTION shunt.put_sizes(sizes jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    LOCK shunt.partition_size IN EXCLUSIVE MODE;
    DELETE FROM shunt.partition_size;
    INSERT INTO shunt.partition_size SELECT twin, s.partition, s.rows, s.bytes
    FROM jsonb_to_recordset(sizes) s (schema text, object text, partition integer, rows bigint, bytes bigint), shunt.find_relation(schema, object) twin
    WHERE twin IS NOT NULL;
END
$$;
