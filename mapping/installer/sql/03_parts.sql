-- The parts of a relation's definition, as SQL, and the digests made of definitions.

DO $$
BEGIN
    CREATE TYPE shunt.part AS (
        kind       text,
        name       text,
        definition text,     -- a column's clause, or the statements that add any other part
        removal    text,
        roles      text[],   -- those that definition names
        rank       integer,  -- the order in which parts are added
        catalog    regclass, -- with oid, where pg_depend has what the part needs
        oid        oid
    );
EXCEPTION WHEN duplicate_object THEN
END
$$;

CREATE OR REPLACE FUNCTION shunt.role_sql(role oid) RETURNS text
LANGUAGE sql STABLE
RETURN CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;

-- One part for each privilege in acl. MAINTAIN is left out because not every version has it.
CREATE OR REPLACE FUNCTION shunt.grant_parts(acl aclitem[], object text, column_name name DEFAULT NULL)
RETURNS SETOF shunt.part
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'grant', what || ' to ' || who,
           format('GRANT %s ON %s TO %s%s', what, object, who, CASE WHEN bool_or(a.is_grantable) THEN ' WITH GRANT OPTION' END),
           format('REVOKE %s ON %s FROM %s CASCADE', what, object, who),
           CASE WHEN a.grantee <> 0 THEN ARRAY[pg_get_userbyid(a.grantee)::text] END, 9000, NULL::regclass, NULL::oid
    FROM aclexplode(acl) a, shunt.role_sql(a.grantee) who,
         concat(a.privilege_type, ' (' || quote_ident(column_name) || ')') what
    WHERE a.privilege_type <> 'MAINTAIN'
    GROUP BY what, who, a.grantee;
END;

CREATE OR REPLACE FUNCTION shunt.collate_sql(collation_id oid, type_id oid) RETURNS text
LANGUAGE sql STABLE
RETURN (SELECT ' COLLATE ' || collation_id::regcollation::text FROM pg_type
        WHERE oid = type_id AND typcollation <> collation_id);

-- Leaves out the guards and fences, which differ between a twin and its target.
CREATE OR REPLACE FUNCTION shunt.parts(relation regclass) RETURNS SETOF shunt.part
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    c pg_class := (SELECT r FROM pg_class r WHERE r.oid = relation);
    alter_table text := format('ALTER TABLE %s ', relation);
    -- A child's constraints and indexes come before its parent's, which then take them up under the names that they have.
    depth integer := CASE WHEN EXISTS (SELECT FROM pg_inherits WHERE inhrelid = relation) THEN (
        WITH RECURSIVE up (oid, n) AS (SELECT relation::oid, 0 UNION SELECT inhparent, n + 1 FROM up JOIN pg_inherits ON inhrelid = up.oid)
        SELECT max(n) FROM up) ELSE 0 END;
BEGIN
    RETURN QUERY
    SELECT 'column', a.attname::text,
           concat(quote_ident(a.attname), ' ', format_type(a.atttypid, a.atttypmod), shunt.collate_sql(a.attcollation, a.atttypid),
                  CASE WHEN a.attidentity <> '' AND NOT c.relispartition THEN
                           format(' GENERATED %s AS IDENTITY (SEQUENCE NAME %s)',
                                  CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END,
                                  (SELECT objid::regclass FROM pg_depend
                                   WHERE (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, relation, a.attnum)
                                     AND classid = 'pg_class'::regclass AND deptype = 'i'))
                       WHEN a.attgenerated <> '' THEN
                           format(' GENERATED ALWAYS AS (%s) %s', pg_get_expr(d.adbin, relation),
                                  CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
                       ELSE ' DEFAULT ' || pg_get_expr(d.adbin, relation) END,
                  CASE WHEN a.attnotnull THEN ' NOT NULL' END),
           NULL, NULL::text[], a.attnum::integer, 'pg_attrdef'::regclass, d.oid
    FROM pg_attribute a LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped AND c.relkind <> 'S'
    UNION ALL
    SELECT CASE k.contype WHEN 'f' THEN 'foreign key' ELSE 'constraint' END, k.conname,
           alter_table || format('ADD CONSTRAINT %I %s', k.conname, pg_get_constraintdef(k.oid)),
           alter_table || format('DROP CONSTRAINT IF EXISTS %I', k.conname),
           NULL, CASE k.contype WHEN 'f' THEN 4000 ELSE 2000 - depth END, 'pg_constraint', k.oid
    FROM pg_constraint k
    WHERE k.conrelid = relation AND k.contype IN ('c', 'f', 'p', 'u', 'x') AND (k.contype <> 'f' OR k.conparentid = 0)
    UNION ALL
    SELECT CASE WHEN i.indisunique THEN 'unique index' ELSE 'index' END, r.relname,
           replace(pg_get_indexdef(r.oid), format('%I ON ONLY ', r.relname), format('%I ON ', r.relname)),
           format('DROP INDEX IF EXISTS %s', r.oid::regclass), NULL, 3000 - depth, 'pg_class', r.oid
    FROM pg_index i JOIN pg_class r ON r.oid = i.indexrelid
    WHERE i.indrelid = relation AND i.indisvalid AND NOT EXISTS (
        SELECT FROM pg_constraint k WHERE k.conrelid = relation AND k.conindid = r.oid AND k.contype <> 'f')
    UNION ALL
    SELECT 'parent', i.inhparent::regclass::text,
           CASE WHEN c.relispartition THEN format('ALTER TABLE %s ATTACH PARTITION %s %s', i.inhparent::regclass, relation, pg_get_expr(c.relpartbound, relation))
                ELSE alter_table || 'INHERIT ' || i.inhparent::regclass::text END,
           CASE WHEN c.relispartition THEN format('ALTER TABLE %s DETACH PARTITION %s', i.inhparent::regclass, relation)
                ELSE alter_table || 'NO INHERIT ' || i.inhparent::regclass::text END, NULL, 3500 + i.inhseqno, NULL, NULL
    FROM pg_inherits i WHERE i.inhrelid = relation
    UNION ALL
    SELECT 'replica identity', '',
           alter_table || 'REPLICA IDENTITY ' || CASE c.relreplident WHEN 'f' THEN 'FULL' WHEN 'n' THEN 'NOTHING' ELSE (
               SELECT format('USING INDEX %I', r.relname) FROM pg_index i JOIN pg_class r ON r.oid = i.indexrelid
               WHERE i.indrelid = relation AND i.indisreplident) END,
           alter_table || 'REPLICA IDENTITY DEFAULT', NULL, 5000, NULL, NULL
    WHERE c.relkind = 'r' AND c.relreplident <> 'd'
    UNION ALL
    SELECT 'trigger', t.tgname,
           concat(pg_get_triggerdef(t.oid), '; ' || alter_table
                  || CASE t.tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' WHEN 'A' THEN 'ENABLE ALWAYS' END
                  || format(' TRIGGER %I', t.tgname)),
           format('DROP TRIGGER %I ON %s', t.tgname, relation), NULL, 6000, 'pg_trigger', t.oid
    FROM pg_trigger t
    WHERE t.tgrelid = relation AND NOT t.tgisinternal AND t.tgparentid = 0 AND t.tgname NOT IN ('shunt_twin', 'shunt_fence')
    UNION ALL
    SELECT 'rule', w.rulename, pg_get_ruledef(w.oid), format('DROP RULE %I ON %s', w.rulename, relation),
           NULL, 6000, 'pg_rewrite', w.oid
    FROM pg_rewrite w
    WHERE w.ev_class = relation AND w.rulename <> '_RETURN'
    UNION ALL
    SELECT 'policy', p.polname,
           format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', p.polname, relation,
                  CASE WHEN p.polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                  CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                  (SELECT string_agg(who, ', ' ORDER BY who COLLATE "C") FROM unnest(p.polroles) r, shunt.role_sql(r) who),
                  ' USING (' || pg_get_expr(p.polqual, relation) || ')',
                  ' WITH CHECK (' || pg_get_expr(p.polwithcheck, relation) || ')'),
           format('DROP POLICY %I ON %s', p.polname, relation),
           ARRAY(SELECT pg_get_userbyid(r)::text FROM unnest(p.polroles) r WHERE r <> 0), 7000, 'pg_policy', p.oid
    FROM pg_policy p
    WHERE p.polrelid = relation
    UNION ALL
    SELECT 'row security', s.name, alter_table || s.turn_on || ' ROW LEVEL SECURITY',
           alter_table || s.turn_off || ' ROW LEVEL SECURITY', NULL, 8000, NULL, NULL
    FROM (VALUES ('enabled', c.relrowsecurity, 'ENABLE', 'DISABLE'),
                 ('forced', c.relforcerowsecurity, 'FORCE', 'NO FORCE')) s (name, is_on, turn_on, turn_off)
    WHERE s.is_on
    UNION ALL
    SELECT * FROM shunt.grant_parts(coalesce(c.relacl, acldefault(CASE c.relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", c.relowner)),
                                    CASE c.relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || relation::text)
    UNION ALL
    SELECT g.* FROM pg_attribute a, shunt.grant_parts(a.attacl, 'TABLE ' || relation::text, a.attname) g
    WHERE a.attrelid = relation AND a.attacl IS NOT NULL AND NOT a.attisdropped;
END
$$;
SELECT shunt.make_portable('shunt.parts(regclass)');

-- Counts the two guards of a twin: the one against plans and the one against writes.
CREATE OR REPLACE FUNCTION shunt.guard_count(relation regclass) RETURNS bigint
LANGUAGE sql STABLE
RETURN (SELECT least(count(*), 1) FROM pg_statistic_ext WHERE stxrelid = relation AND starts_with(stxname, 'shunt_twin_'))
     + (SELECT count(*) FROM pg_trigger WHERE tgrelid = relation AND tgname = 'shunt_twin' AND tgenabled = 'A');

-- A digest of a twin's definition and guards, or NULL if there is no such relation.
CREATE OR REPLACE FUNCTION shunt.signature(relation regclass) RETURNS text
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET enable_seqscan = off
AS $$
BEGIN
    RETURN (
        SELECT md5(concat_ws(E'\n', c.relkind, pg_get_userbyid(c.relowner), shunt.guard_count(relation),
                             CASE c.relkind WHEN 'v' THEN concat(pg_get_viewdef(c.oid), c.reloptions) END,
                             (SELECT count(*) FROM pg_inherits i WHERE i.inhrelid = c.oid OR i.inhparent = c.oid),
                             (SELECT string_agg(p.definition, E'\n' ORDER BY p.rank, p.definition COLLATE "C")
                              FROM shunt.parts(relation) p)))
        FROM pg_class c WHERE c.oid = relation);
END
$$;
SELECT shunt.make_portable('shunt.signature(regclass)');
