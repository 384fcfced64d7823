package executor

import (
	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/ddl"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/planner"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/wire"
)

// maintain runs a statement on the storage of tables: at home, which words most errors, and then on the targets.
// They take it one after another, so that two such statements take their locks in one order.
func (e *execution) maintain(m *ddl.Maintenance) (Rows, error) {
	s := e.session
	if e.st.Control {
		defer s.EndLock()
		if err := s.BeginLock(m.Names); err != nil {
			return nil, err
		}
	}
	resolved, err := e.resolveNames(&m.Question)
	if err == nil && resolved != nil {
		resolved, err = e.awaitMoves(m, resolved)
	}
	if err != nil {
		return nil, err
	}
	if !resolved.ReachesPlaced() || !s.Layout.Enabled {
		return e.textAtHome()
	}
	scripts, err := e.maintenanceScripts(m, resolved)
	if err != nil {
		return nil, err
	}
	if m.Truncates {
		s.OpenBlock()
	} else {
		scripts[mapping.Home] = []string{string(e.st.Text)}
	}
	// Locking ahead takes snapshots, which LOCK must leave to the statements after it.
	if m.Truncates || s.InBlock() && s.SnapshotPerStatement() {
		scope := rowsAndTwins
		if m.Truncates { // it leaves the twins alone
			scope = rowsOnly
		}
		if err := e.lockAhead(m.Locks(resolved), scope); err != nil {
			return nil, err
		}
	}
	var tag []byte
	said := map[string]bool{}
	for db := range mapping.Everywhere.All() {
		for _, sql := range scripts[db] {
			given, err := e.runScript(db, sql, said)
			if err != nil {
				return nil, err
			}
			if tag == nil {
				tag = given
			}
		}
	}
	if m.Truncates {
		tag = []byte("TRUNCATE TABLE")
	}
	e.release()
	return tagOnly{tag}, nil
}

func (e *execution) maintenanceScripts(m *ddl.Maintenance, resolved *ddl.Resolution) (map[mapping.Database][]string, error) {
	tables := resolved.Reached
	for _, r := range resolved.Relations {
		if r.Placed {
			tables = append(tables, r.Table)
		}
	}
	targets, err := e.targetsOf(tables)
	if err != nil {
		return nil, err
	}
	layout, scripts := e.session.Layout, map[mapping.Database][]string{}
	for db := range targets.All() {
		scripts[db], err = m.OnTarget(resolved, func(table mapping.Name) bool { return layout.Relations[table].Targets().Has(db) })
		if err != nil {
			return nil, err
		}
	}
	if m.Truncates {
		sql, err := m.AtHome(resolved)
		if err != nil {
			return nil, err
		}
		if sql != "" {
			scripts[mapping.Home] = []string{sql}
		}
	}
	for _, sequence := range resolved.Sequences {
		owner := mapping.Home
		if placed := planner.Placed(layout, sequence); placed != nil {
			owner = placed.Copies.Nth(0)
		}
		if m.Restarts {
			scripts[owner] = append(scripts[owner], "ALTER SEQUENCE "+quote.Ident(sequence.Schema, sequence.Object)+" RESTART")
		}
	}
	for _, script := range scripts {
		for _, sql := range script {
			if err := e.requireEncodable(sql); err != nil {
				return nil, err
			}
		}
	}
	return scripts, nil
}

// targetsOf returns all the targets of tables that home says are placed. Each must accept them.
func (e *execution) targetsOf(tables []mapping.Name) (targets mapping.Set, err error) {
	s := e.session
	if err := s.RefreshLayout(); err != nil {
		return targets, err
	}
	for _, name := range tables {
		placed := planner.Placed(s.Layout, name)
		if placed == nil {
			return targets, errLayoutChanged
		}
		if refusing := placed.Targets().Minus(s.Layout.Accepting[name.Schema]); !refusing.Empty() {
			return targets, s.Layout.ErrNotAccepted(name.Schema, refusing.Nth(0))
		}
		targets = targets.Union(placed.Targets())
	}
	return targets, nil
}

// runScript runs one statement on a database, and returns its tag. It drops a notice that is in said, and adds any other.
func (e *execution) runScript(db mapping.Database, sql string, said map[string]bool) (tag []byte, err error) {
	conn, err := e.connFor(db)
	if err != nil {
		return nil, err
	}
	pass := conn.OnNotice
	defer func() { conn.OnNotice = pass }()
	conn.OnNotice = func(frame wire.Frame) {
		if frame.Type() == wire.NoticeResponse {
			message := frame.Report().Message
			if said[message] {
				return
			}
			said[message] = true
		}
		pass(frame)
	}
	result, request := &stream{verbatim: sql == string(e.st.Text)}, backend.Command(sql)
	result.attach(e, db, conn, request, 0)
	if err := conn.Send(request); err != nil {
		return nil, err
	}
	err = result.drain()
	return result.Tag(), err
}
