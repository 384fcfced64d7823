-- What the router calls on a client's own connection during COPY.

-- The keys that an expression over "w" gives for each of some values, in order, and NULL for those that it cannot read.
CREATE OR REPLACE FUNCTION shunt.read_keys(written anyarray, reading text, key_type regtype) RETURNS SETOF bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys bytea[];
    half integer := cardinality(written) / 2;
BEGIN
    BEGIN
        EXECUTE format('SELECT ARRAY(SELECT %s FROM unnest($1) w)', shunt.key_sql(key_type, reading)) INTO keys USING written;
    EXCEPTION WHEN data_exception THEN
        IF half = 0 THEN
            RETURN NEXT NULL;
        ELSE
            RETURN QUERY SELECT shunt.read_keys(written[:half], reading, key_type);
            RETURN QUERY SELECT shunt.read_keys(written[half + 1:], reading, key_type);
        END IF;
        RETURN;
    END;
    RETURN QUERY SELECT unnest(keys);
END
$$;
