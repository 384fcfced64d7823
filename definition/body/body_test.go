package body_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/definition/body"
)

func plpgsql(returns, text string) body.Uses {
	return body.Read("plpgsql", fmt.Sprintf("CREATE FUNCTION f() RETURNS %s LANGUAGE plpgsql AS $$%s$$", returns, text), text)
}

func sql(text string) body.Uses { return body.Read("sql", "CREATE FUNCTION", text) }

func TestNames(t *testing.T) {
	for _, c := range []struct {
		uses body.Uses
		want string
	}{
		{sql(`SELECT g(x::s.mood) FROM a JOIN "B".c ON true; SELECT 1::int`), "reads [.a B.c] writes [] calls [.g] types [s.mood]"},
		{sql("WITH w AS (DELETE FROM a RETURNING *) INSERT INTO b SELECT 1"), "reads [.b .a] writes [.b .a] calls [] types []"},
		{sql(`SELECT nextval('s."Q"'::pg_catalog.regclass)`), "reads [s.Q] writes [] calls [.nextval] types []"},
		{body.Read("sql", "CREATE FUNCTION f() RETURNS int RETURN (SELECT 1 FROM a)", ""), "reads [.a] writes [] calls [] types []"},
		{
			plpgsql("SETOF int", `DECLARE m mood := (TABLE a); r record; n int[]; c CURSOR FOR TABLE b;
				BEGIN FOR r IN TABLE c LOOP n[g()] := (TABLE d); END LOOP; UPDATE e SET x = 1; RETURN QUERY TABLE f; END`),
			"reads [.d .c .e .f .a .b] writes [.e] calls [.g] types [.mood]",
		},
	} {
		u := c.uses
		if got := fmt.Sprintf("reads %v writes %v calls %v types %v", u.Reads, u.Writes, u.Calls, u.Types); got != c.want || u.Opaque != "" {
			t.Errorf("got  %s %s\nwant %s", got, u.Opaque, c.want)
		}
	}
}

func TestOpaque(t *testing.T) {
	for i, c := range []struct {
		uses body.Uses
		want string
	}{
		{body.Read("plperl", "CREATE FUNCTION", "1"), "plperl"},
		{sql("TRUNCATE t"), "other than a query"},
		{sql("SELECT ("), "cannot be parsed"},
		{sql("SELECT 1" + strings.Repeat("+1", 100_000)), "cannot be parsed"},
		{sql("SELECT pg_advisory_lock(1)"), "pg_advisory_lock"},
		{sql("SELECT nextval($1)"), "name of a sequence"},
		{plpgsql("void", "BEGIN EXECUTE 'x'; END"), "dynamic"},
		{plpgsql("void", "DECLARE r record; BEGIN FOR r IN EXECUTE 'x' LOOP END LOOP; END"), "dynamic"},
		{plpgsql("void", "DECLARE c refcursor; BEGIN OPEN c FOR EXECUTE 'x'; END"), "dynamic"},
		{plpgsql("SETOF int", "BEGIN RETURN QUERY EXECUTE 'x'; END"), "dynamic"},
		{plpgsql("void", "BEGIN NOTIFY c; END"), "other than a query"},
	} {
		if !strings.Contains(c.uses.Opaque, c.want) {
			t.Errorf("case %d: got %q, want %q", i, c.uses.Opaque, c.want)
		}
	}
}

func TestMayChange(t *testing.T) {
	for text, want := range map[string]bool{
		"BEGIN NEW.other := NEW.k; RETURN NEW; END":                      false,
		"BEGIN IF NEW.k = 1 THEN RETURN NULL; END IF; RETURN OLD; END":   false,
		"BEGIN NEW.k = 1; RETURN NEW; END":                               true,
		"DECLARE n ALIAS FOR NEW; BEGIN n.k := 1; RETURN NEW; END":       true,
		"BEGIN SELECT 1, 2 INTO NEW.other, NEW.k; RETURN NEW; END":       true,
		"BEGIN SELECT * INTO NEW FROM t; RETURN NEW; END":                true,
		"BEGIN NEW := jsonb_populate_record(NEW, '{}'); RETURN NEW; END": true,
		"DECLARE r record; BEGIN r := NEW; RETURN r; END":                true,
	} {
		if u := plpgsql("trigger", text); u.MayChange("k") != want || u.Opaque != "" {
			t.Errorf("%s: got %t %s", text, !want, u.Opaque)
		}
	}
}
