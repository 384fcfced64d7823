-- Functions, operators, types and collations: their definitions, and what makes two the same.

-- The statement that creates a type, or NULL for a kind that SQL alone cannot create.
CREATE OR REPLACE FUNCTION shunt.type_sql(type_id regtype) RETURNS text
LANGUAGE sql STABLE
RETURN (
    SELECT CASE t.typtype
        WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', type_id, (
            SELECT string_agg(quote_literal(e.enumlabel), ', ' ORDER BY e.enumsortorder) FROM pg_enum e WHERE e.enumtypid = t.oid))
        WHEN 'd' THEN concat('CREATE DOMAIN ', type_id, ' AS ', format_type(t.typbasetype, t.typtypmod),
            shunt.collate_sql(t.typcollation, t.typbasetype), ' DEFAULT ' || pg_get_expr(t.typdefaultbin, 0),
            CASE WHEN t.typnotnull THEN ' NOT NULL' END, (
            SELECT string_agg(format('; ALTER DOMAIN %s ADD CONSTRAINT %I %s', type_id, k.conname, pg_get_constraintdef(k.oid)),
                              '' ORDER BY k.conname)
            FROM pg_constraint k WHERE k.contypid = t.oid AND k.contype = 'c'))
        WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', type_id, (
            SELECT string_agg(concat(quote_ident(a.attname), ' ', format_type(a.atttypid, a.atttypmod),
                                     shunt.collate_sql(a.attcollation, a.atttypid)), ', ' ORDER BY a.attnum)
            FROM pg_attribute a WHERE a.attrelid = t.typrelid AND a.attnum > 0 AND NOT a.attisdropped))
        WHEN 'r' THEN (
            SELECT format('CREATE TYPE %s AS RANGE (subtype = %s, subtype_opclass = %s.%I, multirange_type_name = %s%s%s)',
                          type_id, r.rngsubtype::regtype, o.opcnamespace::regnamespace, o.opcname, r.rngmultitypid::regtype,
                          ', collation = ' || nullif(r.rngcollation, 0)::regcollation::text,
                          ', subtype_diff = ' || nullif(r.rngsubdiff::oid, 0)::regproc::text)
            FROM pg_range r JOIN pg_opclass o ON o.oid = r.rngsubopc WHERE r.rngtypid = t.oid AND r.rngcanonical::oid = 0)
    END
    FROM pg_type t WHERE t.oid = type_id);

-- What ALTER can add to a type, or take from it. type_sql includes them all.
CREATE OR REPLACE FUNCTION shunt.type_parts(t pg_type) RETURNS SETOF shunt.part
LANGUAGE sql STABLE
AS $$
SELECT p.kind, p.name, alter_type || p.addition, alter_type || p.removal, NULL::text[], p.rank::integer, NULL::regclass, NULL::oid
FROM format('ALTER %s %s ', CASE t.typtype WHEN 'd' THEN 'DOMAIN' ELSE 'TYPE' END, t.oid::regtype) alter_type, (
    SELECT 'value', enumlabel::text,
           format('ADD VALUE IF NOT EXISTS %L%s', enumlabel, coalesce(' AFTER ' || quote_literal(lag(enumlabel) OVER labels),
                                                                      ' BEFORE ' || quote_literal(lead(enumlabel) OVER labels))),
           NULL, row_number() OVER labels
    FROM pg_enum WHERE enumtypid = t.oid WINDOW labels AS (ORDER BY enumsortorder)
    UNION ALL
    SELECT 'attribute', attname, concat('ADD ATTRIBUTE ', quote_ident(attname), ' ', format_type(atttypid, atttypmod), shunt.collate_sql(attcollation, atttypid)),
           format('DROP ATTRIBUTE %I', attname), attnum
    FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT 'constraint', conname, format('ADD CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), format('DROP CONSTRAINT %I', conname), 1
    FROM pg_constraint WHERE contypid = t.oid AND contype = 'c'
    UNION ALL SELECT 'default', '', 'SET DEFAULT ' || pg_get_expr(t.typdefaultbin, 0), 'DROP DEFAULT', 1 WHERE t.typdefaultbin IS NOT NULL
    UNION ALL SELECT 'not null', '', 'SET NOT NULL', 'DROP NOT NULL', 1 WHERE t.typnotnull
) p (kind, name, addition, removal, rank)
$$;

-- The columns that hold the locale and the rules have different names in different versions.
CREATE OR REPLACE FUNCTION shunt.collation_sql(collation_id regcollation) RETURNS text
LANGUAGE sql STABLE
AS $$
SELECT pg_catalog.format('CREATE COLLATION %s (provider = %s, deterministic = %s, %s%s)', collation_id,
              CASE c.collprovider WHEN 'i' THEN 'icu' WHEN 'b' THEN 'builtin' ELSE 'libc' END, c.collisdeterministic::text,
              CASE c.collprovider WHEN 'c' THEN pg_catalog.format('lc_collate = %L, lc_ctype = %L', c.collcollate, c.collctype)
                   ELSE pg_catalog.format('locale = %L', coalesce(j ->> 'colllocale', j ->> 'colliculocale')) END,
              ', rules = ' || pg_catalog.quote_literal(j ->> 'collicurules'))
FROM pg_catalog.pg_collation c, pg_catalog.to_jsonb(c) j WHERE c.oid = collation_id
$$;

-- IN on a varchar is printed with a cast of the array, which reads back as a cast of each element. This drops both.
CREATE OR REPLACE FUNCTION shunt.without_list_casts(sql text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(regexp_replace(sql, $$\(((?:'[^']*')+::character varying)\)::text$$, '\1', 'g'),
                      $$\((ARRAY\[(?:'[^']*'|::character varying|, )*\])\)::text\[\]$$, '\1', 'g');

CREATE OR REPLACE FUNCTION shunt.identity(catalog regclass, object oid) RETURNS text
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    CASE catalog
    WHEN 'pg_proc'::regclass THEN
        RETURN (SELECT format('function %s %s', object::regprocedure, md5(CASE WHEN p.prokind <> 'a' THEN pg_get_functiondef(object) ELSE (
                    SELECT concat_ws(' ', a.aggkind, a.agginitval, shunt.identity(catalog, a.aggtransfn), shunt.identity(catalog, a.aggfinalfn))
                    FROM pg_aggregate a WHERE a.aggfnoid = object) END))
                FROM pg_proc p WHERE p.oid = object);
    WHEN 'pg_operator'::regclass THEN
        RETURN (SELECT format('operator %s %s', object::regoperator, md5(shunt.identity('pg_proc', o.oprcode)))
                FROM pg_operator o WHERE o.oid = object);
    WHEN 'pg_collation'::regclass THEN
        RETURN format('collation %s %s', object::regcollation, md5(shunt.collation_sql(object)));
    WHEN 'pg_type'::regclass THEN
        RETURN (SELECT CASE WHEN t.typsubscript = 'array_subscript_handler'::regproc THEN shunt.identity(catalog, t.typelem) || '[]'
                            WHEN t.typtype IN ('d', 'e') THEN format('type %s %s', object::regtype, md5(shunt.without_list_casts(shunt.type_sql(object))))
                            ELSE format('type %s', object::regtype) END
                FROM pg_type t WHERE t.oid = object);
    END CASE;
END
$$;
SELECT shunt.make_portable('shunt.identity(regclass, oid)');

CREATE OR REPLACE VIEW shunt.user_objects AS
SELECT o.catalog, o.oid, n.nspname::text AS schema_name,
       EXISTS (SELECT FROM pg_depend d WHERE (d.classid, d.objid, d.deptype) = (o.catalog, o.member, 'e')) AS of_extension
FROM (SELECT 'pg_proc'::regclass, oid, pronamespace, oid FROM pg_proc
      UNION ALL SELECT 'pg_operator'::regclass, oid, oprnamespace, oid FROM pg_operator
      UNION ALL SELECT 'pg_collation'::regclass, oid, collnamespace, oid FROM pg_collation
      UNION ALL SELECT 'pg_type'::regclass, oid, typnamespace, coalesce(nullif(typelem, 0), oid) FROM pg_type
     ) o (catalog, oid, namespace, member)
JOIN pg_namespace n ON n.oid = o.namespace
WHERE o.oid >= 16384 AND n.nspname <> 'shunt' AND n.nspname !~ '^pg_(toast|temp_)';

CREATE OR REPLACE VIEW shunt.objects AS
SELECT catalog, oid, shunt.identity(catalog, oid) AS identity FROM shunt.user_objects;
GRANT SELECT ON shunt.user_objects, shunt.objects TO PUBLIC;
