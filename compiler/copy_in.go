package compiler

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/catalog"
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/copydata"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/parser"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// CopyIn loads the client's file into the databases that hold a table.
type CopyIn struct {
	Table     mapping.Name
	Databases mapping.Set
	// Distribution is nil if each database gets every row. KeyField is nil unless a field chooses among them.
	Distribution *mapping.Distribution
	KeyField     *CopyKey
	// Lock is nil unless the table has several copies.
	Lock *planner.CopyLock
	// Verbatim is true if one database can run the client's text. If Clock is true too, the load reads
	// the transaction's time, and only the database that keeps that clock can.
	Verbatim, Clock bool

	// SQL, followed by Where if that is not nil, is what each database runs otherwise.
	SQL   string
	Where *parser.Template

	Format copydata.Format
	// Encoding is the file's, if the statement names one.
	Encoding string
	// Columns counts the file's fields. Added names the columns whose fields the router adds after them.
	Columns  int
	Added    []string
	Defaults []CopyDefault
	// Times holds the positions of the fields of a copied table that its copies might each read by their own clock.
	Times []int
	// SkipsBadRows is true under ON_ERROR ignore.
	SkipsBadRows bool
}

func (*CopyIn) action() {}

// A CopyKey is the field that holds a distribution key.
type CopyKey struct {
	Position int
	Column   catalog.Column
	Force    copydata.Force
}

// A loadCompilation compiles one COPY FROM.
type loadCompilation struct {
	*compilation
	*CopyIn
	table   *catalog.Relation
	columns []string
	key     string
}

func (c *compilation) copyIn(tree *pg.Node, entry catalog.Entry) (*Program, error) {
	s, table := tree.GetCopyStmt(), entry.Relation
	l := &loadCompilation{compilation: c, table: table, columns: copiedColumns(s, table)}
	l.CopyIn = &CopyIn{Table: table.Name, Databases: atHome, Columns: len(l.columns)}
	p := &Program{Action: l.CopyIn, Description: &wire.Description{}}
	if err := l.locate(); err != nil {
		return nil, err
	}
	one := l.Databases.Len() == 1
	runsCode := table.RunsCode || table.Code != "" // a partition's trigger, perhaps
	p.Effects.Writes = true
	p.Effects.Sequences = one || runsCode
	p.Effects.ChangesSession = runsCode
	p.Effects.Traces = catalog.TracesOf(table.Code)
	p.Effects.MayWrite = true // so it is never tried again: the client sends its data only once
	l.Verbatim = l.Databases == atHome || one && !entry.Shadowable
	switch onServer := s.Filename != "" || s.IsProgram; {
	case onServer && l.Databases == atHome:
		return p, nil
	case onServer:
		return nil, errServerFile
	}

	options, err := c.copyOptions(s)
	if err != nil {
		return nil, err
	}
	l.Format, l.Encoding = options.format, options.encoding
	l.SkipsBadRows = strings.EqualFold(options.value("on_error"), "ignore")
	if l.Distribution != nil && options.find("reject_limit") != nil {
		return nil, sqlerr.Unsupported(fmt.Sprintf("REJECT_LIMIT cannot count across the targets of %s", l.Table),
			"Leave it out, and roll back if the notice counts too many skipped rows.")
	}
	if err := l.planDefaults(); err != nil {
		return nil, err
	}
	if err := l.planWhere(tree); err != nil {
		return nil, err
	}
	l.findKey(options)
	l.findTimes()
	return p, l.write(options)
}

// locate finds the databases to load. Each must accept the table, whichever rows come.
func (l *loadCompilation) locate() error {
	placed := planner.Placed(l.Layout, l.Table)
	if placed == nil {
		return nil
	}
	if _, err := planner.Holders(l.Layout, placed, l.table); err != nil {
		return err
	}
	l.Databases = placed.Targets()
	if refusing := l.Databases.Minus(l.Layout.Accepting[l.Table.Schema]); !refusing.Empty() {
		return l.Layout.ErrNotAccepted(l.Table.Schema, refusing.Nth(0))
	}
	if l.Databases.Len() > 1 {
		l.Distribution, l.key = placed.Distribution, placed.Key
	}
	if placed.Copies.Len() > 1 {
		l.Lock = new(planner.CopyLockOf(l.Layout, l.table))
	}
	return nil
}

func (l *loadCompilation) copied() bool { return l.Databases.Len() > 1 && l.Distribution == nil }

func (l *loadCompilation) findKey(options *copyOptions) {
	position := slices.Index(slices.Concat(l.columns, l.Added), l.key)
	i := slices.IndexFunc(l.table.Columns, func(column catalog.Column) bool { return column.Name == l.key })
	if position < 0 || i < 0 {
		return
	}
	forced := func(option string) bool {
		return position < l.Columns && (options.all(option) || options.names(option, l.key))
	}
	l.KeyField = &CopyKey{
		Position: position,
		Column:   l.table.Columns[i],
		Force:    copydata.Force{Null: forced("force_null"), NotNull: forced("force_not_null")},
	}
}

var timeType = regexp.MustCompile(`^(date|time|ts(tz)?(multi)?range)`)

func (l *loadCompilation) findTimes() {
	for _, column := range l.table.Columns {
		position := slices.Index(l.columns, column.Name)
		if position >= 0 && l.copied() && l.Format.Kind != copydata.Binary && timeType.MatchString(column.PlainTypeName) {
			l.Times = append(l.Times, position)
		}
	}
}

func (l *loadCompilation) write(options *copyOptions) error {
	var star []string
	if l.Added != nil {
		star = l.columns
	}
	l.SQL = "COPY " + quote.Ident(l.Table.Schema, l.Table.Object)
	if columns := slices.Concat(l.columns, l.Added); len(columns) > 0 {
		l.SQL += " (" + identifiers(columns) + ")"
	}
	mayUseSQL := !l.Verbatim || l.Clock
	if mayUseSQL && !l.Shape.Charset.Has(l.SQL) || l.Where != nil && !l.Where.Fits(l.Shape.Charset) {
		return charset.ErrUntranslatable
	}
	l.SQL += " FROM STDIN" + options.sql(star)
	return nil
}
