-- The identities of a target's objects that belong to an extension, or to one of the schemas in a JSON array.
CREATE OR REPLACE FUNCTION shunt.identities(schemas jsonb) RETURNS json
LANGUAGE sql STABLE
AS $$
SELECT json_agg(identity ORDER BY identity COLLATE "C")
FROM (-- Most are the row types of tables and their arrays, which have nothing to them but a name.
      SELECT CASE WHEN t.typrelid <> 0 OR element.typrelid <> 0 THEN 'type ' || t.oid::regtype::text ELSE shunt.identity(o.catalog, o.oid) END
      FROM shunt.user_objects o
      LEFT JOIN pg_type t ON o.catalog = 'pg_type'::regclass AND t.oid = o.oid
      LEFT JOIN pg_type element ON element.oid = t.typelem
      WHERE o.schema_name::name IN (SELECT jsonb_array_elements_text(schemas)::name) OR o.of_extension OFFSET 0) objects (identity)
WHERE identity IS NOT NULL
$$;
SELECT shunt.make_portable('shunt.identities(jsonb)');
