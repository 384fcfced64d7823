package server

import (
	"fmt"
	"iter"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/executor"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

const (
	// MaxPrepared bounds a client's prepared statements, and its portals.
	MaxPrepared = 20000
	// MaxPreparedSize bounds the bytes of a client's named statements, and those of its named portals.
	MaxPreparedSize = 256 << 20
	// maxPlannedSize bounds the text of the statements that keep their programs. A program is some sixty times larger.
	maxPlannedSize = 8 << 20
)

func (c *client) parse(frame wire.Frame) error {
	fields := frame.Fields()
	name := string(c.decode(fields.CString()))
	st := c.statementFor(name)
	st.Text = append(st.Text[:0], c.decode(fields.CString())...)
	st.Declared = fields.OIDs(st.Declared[:0])
	if !fields.Complete() {
		return errMalformed
	}
	if st.Named {
		st.Since = time.Now()
	} else {
		delete(c.statements, name)
	}
	if err := c.executor.Scan(st, st.Text); err != nil {
		return err
	}
	if st.Named && (len(c.statements) >= MaxPrepared || c.statementBytes+st.Size() > MaxPreparedSize) {
		return errTooMany("prepared statements")
	}
	if err := c.executor.Prepare(st); err != nil {
		return err
	}
	if st.Program.Unparsed {
		if _, err := c.executor.Describe(st); err != nil {
			return err
		}
	}
	if st.Named {
		if c.statements[name] != nil || c.executor.Prepared(name) != nil {
			return executor.ErrDuplicateStatement(name)
		}
		c.statementBytes += st.Size()
	}
	if c.statements == nil {
		c.statements = map[string]*executor.Statement{}
	}
	c.statements[name] = st
	if st.Named && c.statementBytes > maxPlannedSize {
		c.statements[name] = st.WithoutPlan()
	}
	c.unchecked = unchecked{statement: st, statementName: name, parsed: c.out.Mark()}
	c.out.Empty(wire.ParseComplete)
	return nil
}

// statementFor returns a statement for Parse to fill. That is the last unnamed one, if it is small and nothing still needs it.
func (c *client) statementFor(name string) *executor.Statement {
	if old := c.statements[""]; name == "" && len(c.portals) == 0 && old.IsQuery() && cap(old.Text) <= readBufferSize {
		delete(c.statements, "")
		return old
	}
	return &executor.Statement{Named: name != ""}
}

// statement returns a statement that Parse or SQL's PREPARE made.
func (c *client) statement(name []byte) (*executor.Statement, error) {
	if st := c.statements[string(name)]; st != nil {
		return st.Usable(), nil
	}
	if len(name) == 0 {
		return nil, sqlerr.New(pgerrcode.InvalidSQLStatementName, "unnamed prepared statement does not exist", "")
	}
	if st := c.executor.Prepared(string(name)); st != nil {
		return st, nil
	}
	return nil, sqlerr.New(pgerrcode.InvalidSQLStatementName, fmt.Sprintf("prepared statement %q does not exist", name), "")
}

// closeStatement forgets a statement that Parse made, and reports whether there was one.
func (c *client) closeStatement(name string) bool {
	st := c.statements[name]
	if st != nil && st.Named {
		c.statementBytes -= st.Size()
	}
	delete(c.statements, name)
	return st != nil
}

// Deallocate serves DEALLOCATE.
func (c *client) Deallocate(name string) bool {
	if name != "" {
		return c.closeStatement(name)
	}
	for each := range c.Statements() {
		c.closeStatement(each)
	}
	return false
}

// Statement serves EXECUTE and PREPARE.
func (c *client) Statement(name string) *executor.Statement { return c.statements[name] }

// Statements serves pg_prepared_statements.
func (c *client) Statements() iter.Seq2[string, *executor.Statement] {
	return func(yield func(string, *executor.Statement) bool) {
		for name, st := range c.statements {
			if st.Named && !yield(name, st) {
				return
			}
		}
	}
}
