package executor

import (
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/commit"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/typemap"
	"github.com/pgshunt/pgshunt/wire"
)

// describe reads a RowDescription, and requires its columns to be those that are wanted.
func (s *stream) describe(frame wire.Frame, want *wire.Description, hidden int) error {
	s.actual = frame.Types(s.actual[:0])
	visible := s.actual[:len(s.actual)-hidden]
	for i, column := range visible {
		if s.db != mapping.Home && column.Format == wire.Binary && !typemap.Portable(column.Type) {
			s.oidColumns = append(s.oidColumns, i)
		}
	}
	switch {
	case want != nil && slices.EqualFunc(visible, want.Columns, s.sameType):
		s.columns = want.Columns
		return nil
	case want != nil && s.db != mapping.Home:
		return errDrift(s.exec.session.Layout.DatabaseName(s.db))
	case want != nil:
		s.exec.session.Watcher.DefinitionsChanged() // someone has run DDL directly at home
		if !s.exec.Simple {
			return s.errColumnsChanged()
		}
	}
	var err error
	s.columns, err = s.exec.asHome(s.db, frame.Columns())
	return err
}

// errColumnsChanged returns the error for a statement whose columns are no longer those that the client was told.
func (s *stream) errColumnsChanged() error {
	if s.exec.st.Program.Effects.Writes && !s.exec.session.InBlock() {
		return commit.InDoubt(errResultChanged)
	}
	return errResultChanged
}

func (s *stream) sameType(got, want wire.Column) bool {
	return got.Type == want.Type || s.db != mapping.Home && got.Type >= firstUnstableOID && want.Type >= firstUnstableOID
}

func errDrift(database string) error {
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("a table has other columns on %s than at home", database),
		"Make the definitions agree, and repeat the call that placed the table.")
}

// asHome gives columns that a database described the OIDs that home would.
func (x *Executor) asHome(db mapping.Database, columns []wire.Column) (_ []wire.Column, err error) {
	for i := 0; db != mapping.Home && i < len(columns) && err == nil; i++ {
		columns[i].Table, columns[i].Attribute = 0, 0
		columns[i].Type, err = x.homeOID(db, columns[i].Type)
	}
	return columns, err
}

// translate gives home's OIDs to the types that are named inside a row's binary values.
func (s *stream) translate(row wire.Frame) error {
	if s.oidColumns == nil {
		return nil
	}
	s.values = row.Values(s.values[:0])
	for _, i := range s.oidColumns {
		if value := s.values[i]; value != nil {
			err := s.exec.withTypes(s.db, func(maps *typeMaps) error { return maps.toHome.Translate(s.actual[i].Type, value) })
			if err != nil {
				return err
			}
		}
	}
	return nil
}
