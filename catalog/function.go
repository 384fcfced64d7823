package catalog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pgshunt/pgshunt/mapping"
)

// An Overload is one function, or the function behind one operator.
type Overload struct {
	OID  uint32
	Name mapping.Name
	// Proxy is true if it is written in PL/Proxy's language, which the router runs.
	Proxy bool
	// Identity is empty for a built-in function. See mapping.Snapshot.Objects.
	Identity                   string
	Kind, Volatility, Parallel string // as in pg_proc
	ReturnsSet                 bool
	MinArgs, MaxArgs           int
	Compiled                   bool     // written in C
	Source                     string   // a user's function's body, and those that it may reach
	ArgumentTypes              []string // the identities of the user-defined ones
	// Seeded is true if its results follow from a seed that the session has set.
	Seeded bool
}

// A Class says where a function keeps its meaning.
type Class uint8

const (
	// Portable functions give the same result in any database that has them.
	Portable Class = iota
	// Clock functions give the start of the transaction, which all its databases must agree on.
	Clock
	// OneDatabase functions may run in any database, but a statement must not call them in two.
	OneDatabase
	// Sequence functions run where their sequence is.
	Sequence
	// HomeOnly functions read or change what only home has: its catalog, its locks, the session.
	HomeOnly
)

// BuiltIn reports whether every PostgreSQL has o.
func (o *Overload) BuiltIn() bool { return o.Identity == "" }

// Volatile reports whether o may give another result at each call.
func (o *Overload) Volatile() bool { return o.Volatility == "v" }

// Aggregate reports whether o is an aggregate.
func (o *Overload) Aggregate() bool { return o.Kind == "a" }

// Labels returns o's volatility and parallel safety, as CREATE FUNCTION words them.
func (o *Overload) Labels() string {
	return map[string]string{"i": "IMMUTABLE", "s": "STABLE", "v": "VOLATILE"}[o.Volatility] +
		" PARALLEL " + map[string]string{"s": "SAFE", "r": "RESTRICTED", "u": "UNSAFE"}[o.Parallel]
}

// Class returns where o may run, unless it is mapped.
func (o *Overload) Class() Class {
	switch {
	case o.Seeded:
		return HomeOnly
	case o.BuiltIn():
		return o.builtInClass()
	case o.Name == mapping.Name{Schema: "shunt", Object: "next_identity"}:
		return Sequence
	case o.Parallel == "s" && (o.Volatility == "i" || o.Compiled):
		return Portable
	}
	return HomeOnly
}

// builtInClass keeps at home any volatile function that it does not know, and all that look at the server.
func (o *Overload) builtInClass() Class {
	switch name := o.Name.Object; {
	case name == "now", name == "transaction_timestamp":
		return Clock
	case name == "statement_timestamp", name == "age" && o.MaxArgs == 1:
		return OneDatabase
	case name == "nextval", name == "currval", name == "setval":
		return Sequence
	case slices.Contains(portableDespiteAppearances, name):
		return Portable
	case o.Volatile(), o.Name.Schema != "pg_catalog", aboutTheServer.MatchString(name):
		return HomeOnly
	}
	return Portable
}

// portableDespiteAppearances holds the portable functions that are volatile, or that match aboutTheServer.
var portableDespiteAppearances = []string{
	"array_sample", "array_shuffle", "clock_timestamp", "current_setting", "current_user", "gen_random_uuid",
	"pg_column_size", "pg_input_is_valid", "pg_size_bytes", "pg_size_pretty", "pg_sleep", "pg_sleep_for", "pg_sleep_until",
	"random", "random_normal", "regexp_count", "regexp_instr", "regexp_like", "regexp_match", "regexp_matches",
	"regexp_replace", "regexp_split_to_array", "regexp_split_to_table", "regexp_substr",
	"regr_avgx", "regr_avgy", "regr_count", "regr_intercept", "regr_r2", "regr_slope", "regr_sxx", "regr_sxy", "regr_syy",
	"timeofday", "uuidv4", "uuidv7",
}

var aboutTheServer = regexp.MustCompile(`^(pg_|has_|to_reg|reg|txid_|mxid_|acl|makeacl|current_|inet_(client|server)_|` +
	`(table|schema|database)_to_xml|(obj|col|shobj)_description$|format_type$|oidvectortypes$|version$|getpgusername$|` +
	`system_user$|row_security_active$|satisfies_hash_partition$|(icu_)?unicode_version$|` +
	`(array|record|anyarray|domain|enum|range|multirange)_(in|send)$)`)

// UsesSeed reports whether setseed decides o's results.
func (o *Overload) UsesSeed() bool {
	return o.BuiltIn() && slices.Contains([]string{"random", "random_normal", "array_sample", "array_shuffle"}, o.Name.Object)
}

// ChangesSession reports whether a call may leave something behind in the session:
// a setting, a lock, a temporary table.
func (o *Overload) ChangesSession() bool {
	if o.BuiltIn() {
		name := o.Name.Object
		return name == "set_config" || name == "setseed" || strings.Contains(name, "advisory") && !strings.Contains(name, "xact")
	}
	return o.Volatile() && o.Class() == HomeOnly
}

// Writes reports whether a call may change rows.
func (o *Overload) Writes() bool {
	return o.Volatile() && o.Class() == HomeOnly && (!o.BuiltIn() || strings.HasPrefix(o.Name.Object, "lo"))
}
