package plproxy

import "testing"

func TestTraceArguments(t *testing.T) {
	sql := func(body string) Routine {
		return Routine{Name: "f", Language: "sql", Source: body, Arguments: []string{"n"}}
	}
	plpgsql := func(body string) Routine {
		definition := "CREATE FUNCTION f(n text) RETURNS SETOF text LANGUAGE plpgsql AS $$" + body + "$$"
		return Routine{Name: "f", Language: "plpgsql", Source: body, Definition: definition, Arguments: []string{"n"}}
	}
	standard := func(body string) Routine {
		definition := "CREATE FUNCTION f(n text) RETURNS text LANGUAGE sql " + body
		return Routine{Name: "f", Language: "sql", Definition: definition, Arguments: []string{"n"}}
	}
	lookups := []Routine{
		sql("SELECT conninfo FROM shards WHERE id = n"),
		sql("SELECT format('host=%s dbname=%s', s.host, s.n) FROM shards s JOIN users u ON u.name = lower($1) ORDER BY n LIMIT 1"),
		sql("SELECT CASE n WHEN 'a' THEN 'host=a' WHEN $1 THEN 'host=b' END"),
		sql("SELECT (ARRAY['host=a', 'host=b'])[1 + hashtext(n) % 2]"),
		sql("SELECT listed(n || 'x') || ' port=1'"),
		standard("RETURN (SELECT conninfo FROM shards WHERE id = f.n)"),
		plpgsql("DECLARE c text; BEGIN SELECT conninfo INTO c FROM shards WHERE id = n; RETURN NEXT c; END"),
		plpgsql("BEGIN IF n = 'a' THEN RETURN NEXT 'host=a'; RETURN; END IF; /* n */ RAISE EXCEPTION 'no n %', n; END"),
		plpgsql("DECLARE c text; BEGIN CASE n WHEN 'a' THEN c := 'host=a'; ELSE c = listed($1); END CASE; RETURN NEXT c; END"),
		plpgsql("DECLARE r record; BEGIN FOR r IN SELECT * FROM shards WHERE id = n LOOP RETURN NEXT r.conninfo; END LOOP; END"),
	}
	others := []Routine{
		sql("SELECT 'host=db' || n"),
		sql("SELECT 'host=db' || $1 % 4"),
		sql("SELECT lower(f.n)"),
		sql("SELECT coalesce((SELECT conninfo FROM shards WHERE id = n), n)"),
		sql("SELECT CASE WHEN n = '' THEN 'host=a' ELSE n END"),
		sql("SELECT c FROM unnest(ARRAY[n]) c"),
		sql("WITH given AS (SELECT n AS c) SELECT 'host=a' UNION SELECT c FROM given"),
		sql("INSERT INTO shards VALUES (n); SELECT conninfo FROM shards"),
		sql("SELECT f(n)"),
		sql("SELECT overloaded(n)"),
		sql("not SQL"),
		standard("BEGIN ATOMIC SELECT 'host=' || n; END"),
		plpgsql("BEGIN RETURN NEXT n; END"),
		plpgsql("BEGIN RETURN QUERY SELECT $1; END"),
		plpgsql("DECLARE c text := n; BEGIN RETURN NEXT c; END"),
		plpgsql("DECLARE c text; BEGIN c := 'host=' || N; RETURN NEXT c; END"),
		plpgsql("DECLARE c ALIAS FOR $1; BEGIN RETURN NEXT 'host=' || c; END"),
		plpgsql("DECLARE r record := ROW(n); BEGIN RETURN NEXT r.f1; END"),
		plpgsql("BEGIN FOR i IN 1..n::int LOOP RETURN NEXT 'host=db' || i; END LOOP; END"),
		plpgsql("BEGIN RAISE '%', n; EXCEPTION WHEN OTHERS THEN RETURN NEXT SQLERRM; END"),
		plpgsql("BEGIN RETURN QUERY EXECUTE 'SELECT 1'; END"),
		{Name: "f", Language: "c"},
	}

	trace := func(body string, routines map[string][]Routine) bool {
		parsed, syntax := Parse(body, []Argument{{Name: "a"}})
		if syntax != nil {
			t.Fatal(syntax)
		}
		routines["listed"], routines["overloaded"] = lookups[:1], []Routine{lookups[0], others[0]}
		f := &Function{Body: parsed}
		if err := f.TraceArguments(func(_, name string) ([]Routine, error) { return routines[name], nil }); err != nil {
			t.Fatal(err)
		}
		return f.OwnStrings
	}
	for want, routines := range map[bool][]Routine{true: lookups, false: others} {
		for _, r := range routines {
			if got := trace("CONNECT f(a);", map[string][]Routine{"f": {r}}); got != want {
				t.Errorf("CONNECT by %s %s: got %t", r.Source, r.Definition, got)
			}
			if got := trace("CLUSTER lower(a);", map[string][]Routine{"get_cluster_partitions": {r}}); got != want {
				t.Errorf("a cluster from %s %s: got %t", r.Source, r.Definition, got)
			}
		}
	}
	for body, want := range map[string]bool{
		"CONNECT 'host=a';": true, "CONNECT anything();": true, "CLUSTER 'a';": true, "CLUSTER listed(a);": true,
		"CONNECT listed(lower(a));": true, "CONNECT a;": false, "CONNECT lower(a);": false, "CONNECT concat(listed(a), a);": false,
	} {
		if got := trace(body, map[string][]Routine{}); got != want {
			t.Errorf("%s: got %t", body, got)
		}
	}
}
