-- The checks that run at COMMIT of a transaction that has added a row to one of the private tables.
DO $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT * FROM (VALUES ('carried_out', 'shunt.pending'::regclass, 'shunt.require_router', true),
                                   ('placed', 'shunt.split_key', 'shunt.require_placing', true),
                                   ('checked', 'shunt.replica', 'shunt.require_checked_replicas', false)) c (name, relation, routine, always)
             WHERE NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relation AND tgname = name)
    LOOP
        EXECUTE format('CREATE CONSTRAINT TRIGGER %I AFTER INSERT ON %s DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION %s()',
                       t.name, t.relation, t.routine);
        IF t.always THEN
            EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', t.relation, t.name);
        END IF;
    END LOOP;
END
$$;
