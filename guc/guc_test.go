package guc_test

import (
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/guc"
)

// parse reads "name=value name=value".
func parse(text string) *guc.Settings {
	values := map[string]string{}
	for entry := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(entry, "=")
		values[name] = value
	}
	return guc.New(values)
}

func TestChangesTo(t *testing.T) {
	for _, c := range []struct{ name, from, to, want string }{
		{"nothing differs", "jit=on role=none", "role=none jit=on", ""},
		{"any role may set these", "jit=on role=ann", "work_mem=1MB role=ann", "-jit work_mem=1MB"},
		{"a custom setting, as the login role", "role=none", "role=none app.tenant=7", "app.tenant=7"},
		{"a custom setting, as another role", "role=ann", "role=ann app.tenant=7", "-session_authorization -role app.tenant=7 role=ann"},
		{"the role comes last", "role=none", "role=ann session_authorization=bob wal_compression=on",
			"-session_authorization -role wal_compression=on session_authorization=bob role=ann"},
		{"a value with an equals sign", "", "search_path=a=b", "search_path=a=b"},
	} {
		var got []string
		for _, change := range parse(c.from).ChangesTo(parse(c.to)) {
			if change.Reset {
				got = append(got, "-"+change.Name)
			} else {
				got = append(got, change.Name+"="+change.Value)
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestDigests(t *testing.T) {
	base := parse("search_path=a timezone=UTC work_mem=1MB")
	for _, c := range []struct {
		change             string
		sameScope, reading bool
	}{{"work_mem", true, true}, {"timezone", true, false}, {"search_path", false, false}} {
		changed := base.With(map[string]*string{c.change: new("other")})
		if changed.Equal(base) || (changed.Scope == base.Scope) != c.sameScope || (changed.Reading == base.Reading) != c.reading {
			t.Errorf("after a change of %s, the digests are wrong", c.change)
		}
		if !changed.With(map[string]*string{c.change: new(base.Value(c.change))}).Equal(base) {
			t.Errorf("changing %s back does not give equal settings", c.change)
		}
	}
}

func TestCustomNames(t *testing.T) {
	var defaults *guc.Settings
	one, two := parse("app.a=1 shunt.confine_to=t1"), parse("app.a=2 app.b=3")
	if !one.SameCustomNames(parse("app.a=9")) || one.SameCustomNames(two) || !defaults.SameCustomNames(parse("jit=on")) {
		t.Error("SameCustomNames must look at the names of users' custom settings, and at nothing else")
	}
	if !two.HasCustomNamesOf(one) || one.HasCustomNamesOf(two) || !one.HasCustomNamesOf(defaults) || defaults.HasCustomNamesOf(one) {
		t.Error("HasCustomNamesOf must hold exactly for a superset")
	}
}
