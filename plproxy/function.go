// Package plproxy reads functions that are written in PL/Proxy's language.
//
// Home stores such a function as it does any other, so that it resolves calls, keeps privileges and dumps it.
// It never runs one: plproxy/stage takes each call out of its statement, and executor/remote makes it.
// Nothing here does I/O. The SQL that describes a function is in mapping/installer/sql/statements_plproxy.sql.
package plproxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/pgshunt/pgshunt/datum"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/typemap"
)

// A Definition is what home's catalog says of a function.
type Definition struct {
	OID    uint32
	Name   string // as SQL, with its schema
	Source string
	// Arguments holds the input arguments.
	Arguments []Argument
	Result    Type
	// Columns holds those of a composite result. A function that returns record with no OUT arguments has none.
	Columns                         []Column
	Set, Strict, Volatile, Variadic bool
	// Executable is true if the role that asked may call it.
	Executable bool
	// Definer is the owner of a SECURITY DEFINER function, and otherwise empty.
	Definer string
	// Settings holds the names and values of its SET clauses.
	Settings [][2]string
	// Shadowed is true if a user has a function of the name of a built-in hash function.
	Shadowed bool
}

// An Argument is an input argument.
type Argument struct {
	Name string
	Type
	// Element is set for an array, whose elements are separated by Delimiter.
	Element   *Type
	Delimiter string
	Default   string // as SQL
}

// A Column is a column of a result.
type Column struct {
	Name string
	Type
}

// A Type is a type as home knows it. As in PL/Proxy, no modifier applies to a result.
type Type struct {
	OID    uint32
	SQL    string // with its schema
	Pseudo bool
}

// Void is the OID of the type void.
const Void = 2278

// BuiltIn reports whether the type and its values mean the same in every database.
func (t Type) BuiltIn() bool { return typemap.Portable(t.OID) }

// A Function is a definition that has been read and checked. Sessions share it and never modify it.
type Function struct {
	Definition
	Body
	// Outputs holds the Columns of a composite result, or else one with no name.
	Outputs []Column
	// Remote is the query for the partitions. Its parameters are the arguments.
	Remote string
	// Direct is set if the router can compute the hash by itself.
	Direct *DirectHash
	// OwnStrings is true if TraceArguments has found that a caller can write no part of its connection strings.
	OwnStrings bool
	Grants     Grants
}

// Grants says what the right to call a function rests on.
type Grants struct {
	// Public is true if every role has that right, so that no change of a role can take it away.
	Public bool
	// Schema is the OID of the function's schema, if the role may use that and not every role may.
	Schema uint32
}

// A DirectHash is an argument, or a built-in hash function of one.
type DirectHash struct {
	Argument int
	Family   datum.Family
	// Function is empty, "hashtext" or "hashint".
	Function string
}

// Read checks a Definition that home gave as JSON, as PL/Proxy does when a function is created and when it is called.
func Read(document []byte) (*Function, error) {
	var d Definition
	if err := json.Unmarshal(document, &d); err != nil {
		return nil, err
	}
	f := &Function{Definition: d}
	source := unguard(d.Source)
	body, syntax := Parse(source, d.Arguments)
	pseudo := slices.IndexFunc(d.Arguments, func(a Argument) bool { return a.Pseudo })
	f.Body = body
	switch {
	case !d.Volatile:
		return nil, f.Errorf("Declare it VOLATILE.", "it must be volatile")
	case d.Variadic:
		return nil, f.Errorf("Take an array instead.", "it cannot be variadic")
	case pseudo >= 0:
		return nil, f.Errorf("Give the argument a real type.", "an argument has the pseudo-type %s", d.Arguments[pseudo].SQL)
	case syntax != nil:
		err := f.Errorf("Correct the function's body.", "%s", syntax)
		err.InternalQuery, err.InternalPosition = source, int32(syntax.Position)
		return nil, err
	case f.Dynamic() && f.Select != nil:
		return nil, f.Errorf("Give it OUT arguments, or leave the SELECT out.",
			"a function that returns an unnamed record cannot have a SELECT")
	case f.Run == RunAll && !d.Set:
		return nil, f.Errorf("Declare it RETURNS SETOF.", "RUN ON ALL needs a set-returning function")
	}
	f.Outputs = d.Columns
	if f.Scalar() {
		f.Outputs = []Column{{Type: d.Result}}
	}
	f.Remote, f.Direct = f.remoteQuery(), f.directHash()
	return f, nil
}

// Errorf returns an error of a call or a definition, with the SQLSTATE that PL/Proxy gives nearly all of its own.
// It names a source file, as PL/Proxy's errors do, so that it is not logged as a fault of the router.
func (f *Function) Errorf(hint, format string, args ...any) *pgconn.PgError {
	err := sqlerr.New(pgerrcode.InternalError, fmt.Sprintf("PL/Proxy function %s: ", f)+fmt.Sprintf(format, args...), hint)
	err.File = "plproxy"
	return err
}

func (f *Function) String() string { return f.Name + "(" + strconv.Itoa(len(f.Arguments)) + ")" }

// Dynamic reports whether each call says what the columns are.
func (f *Function) Dynamic() bool { return f.Result.OID == pgtype.RecordOID && f.Columns == nil }

// Scalar reports whether the result is one value that is no row.
func (f *Function) Scalar() bool { return f.Result.OID != pgtype.RecordOID && f.Columns == nil }

// ConvertedAtHome reports whether no partition's values can pass for the result's, whose types only home can check.
func (f *Function) ConvertedAtHome() bool {
	return slices.ContainsFunc(f.Outputs, func(c Column) bool { return !c.BuiltIn() })
}

// WithColumns returns a Dynamic function as one call uses it.
func (f *Function) WithColumns(columns []Column) *Function {
	call := *f
	call.Outputs = columns
	call.Remote = call.remoteQuery()
	return &call
}

// Parameter returns the parameter that stands for an argument.
func Parameter(argument int) string { return "$" + strconv.Itoa(argument+1) }

func (f *Function) remoteQuery() string {
	typed := func(argument int) string { return Parameter(argument) + "::" + f.Arguments[argument].SQL }
	if f.Select != nil {
		return f.Select.SQL(typed)
	}
	var arguments, casts, definitions []string
	for i := range f.Arguments {
		arguments = append(arguments, typed(i))
	}
	for _, c := range f.Outputs {
		name := quote.Ident(cmp.Or(c.Name, "r"))
		casts = append(casts, name+"::"+c.SQL)
		definitions = append(definitions, name+" "+c.SQL)
	}
	sql := fmt.Sprintf("SELECT %s FROM %s(%s)", strings.Join(casts, ", "), cmp.Or(f.Target, f.Name), strings.Join(arguments, ", "))
	switch {
	case f.Scalar():
		return sql + " r"
	case f.Dynamic():
		return sql + " AS (" + strings.Join(definitions, ", ") + ")"
	}
	return sql
}

// HashType returns the type that an argument has in the hash's query, which sees one element of a split array at a time.
func (f *Function) HashType(argument int) Type {
	if slices.Contains(f.Split, argument) {
		return *f.Arguments[argument].Element
	}
	return f.Arguments[argument].Type
}

var builtInHash = regexp.MustCompile(`^(pg_catalog\.)?hash(text|int4|int8)\(\$\d+(::text)?\)$`)

func (f *Function) directHash() *DirectHash {
	if f.Run != RunHash || len(f.Hash.Arguments) != 1 {
		return nil
	}
	h := &DirectHash{Argument: f.Hash.Arguments[0]}
	oid := f.HashType(h.Argument).OID
	h.Family, _ = datum.FamilyOf(oid)
	if !f.Hash.IsCall && h.Family != 0 {
		return h
	}
	match := builtInHash.FindStringSubmatch(lower(strings.ReplaceAll(f.Hash.SQL(Parameter), " ", "")))
	if match == nil {
		return nil
	}
	switch qualified, takes, cast := match[1] != "", match[2], match[3] != ""; {
	case !qualified && f.Shadowed:
	case takes == "text" && (h.Family == datum.Text || cast && (h.Family == datum.Integer || h.Family == datum.UUID)):
		h.Function = "hashtext"
		return h
	case takes != "text" && !cast && h.Family == datum.Integer && (takes == "int8" || oid != pgtype.Int8OID):
		h.Function = "hashint"
		return h
	}
	return nil
}

// Written returns a query with its arguments under their names.
func (f *Function) Written(q *Query) string {
	return q.SQL(func(argument int) string { return cmp.Or(f.Arguments[argument].Name, Parameter(argument)) })
}

// MayName reports whether the function's cluster could be a table of some name.
func (f *Function) MayName(table string) bool {
	written := strings.ReplaceAll(f.Place.Constant, `""`, `"`)
	return !f.Connects && (f.Place.Query != nil || strings.Contains(strings.ToLower(written), strings.ToLower(table)))
}
