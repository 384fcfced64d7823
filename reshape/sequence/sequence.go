// Package sequence reads and sets the copies of a sequence that several databases have.
//
// One copy hands out the values. The others are retired: they stand at their last value, so that nextval fails on them.
package sequence

import (
	"context"

	"github.com/pgshunt/pgshunt/definition"
	"github.com/pgshunt/pgshunt/housekeeping/link"
	"github.com/pgshunt/pgshunt/housekeeping/query"
)

// A State is the position of one database's copy of a sequence.
type State struct {
	Last    int64
	Called  bool
	Limit   int64
	Step    int64
	Ascends bool
	Cycles  bool
}

// Retired reports whether nextval fails on the copy, as it must where the sequence is not owned.
func (n State) Retired() bool { return n.Called && n.Last == n.Limit && !n.Cycles }

// Beyond reports whether n has handed out a value that m has not.
func (n State) Beyond(m State) bool {
	if n.Last == m.Last {
		return n.Called && !m.Called
	}
	return n.Last > m.Last == m.Ascends
}

// Lock reads a database's copy, and locks it until the transaction ends.
func Lock(ctx context.Context, l *link.Link, id definition.ID) (State, error) {
	return link.Value[State](ctx, l, "SELECT shunt.hold_sequence($1)", id.SQL())
}

// Retire makes nextval fail on a database's copy.
func Retire(ctx context.Context, l *link.Link, id definition.ID) error {
	return l.Exec(ctx, "SELECT shunt.exhaust_sequence($1)", id.SQL())
}

// Set gives a database's copy this state. It rolls back with the transaction.
func (n State) Set(ctx context.Context, l *link.Link, id definition.ID) error {
	return l.Exec(ctx, "SELECT shunt.set_sequence($1, $2, $3, $4)",
		id.SQL(), query.JSON(n.Last), query.JSON(n.Called), query.JSON(n.Cycles))
}

// A Saved is a target's copy as it was before a change.
type Saved struct {
	Target   string        `json:"target"`
	Sequence definition.ID `json:"sequence"`
	Counter  State         `json:"counter"`
}

// Restore undoes a handover that has not taken effect, or may not even have committed here.
func (was Saved) Restore(ctx context.Context, l *link.Link) error {
	if present, err := link.Value[bool](ctx, l, "SELECT to_jsonb(to_regclass($1) IS NOT NULL)", was.Sequence.SQL()); !present {
		return err
	}
	now, err := Lock(ctx, l, was.Sequence)
	if err != nil || now.Retired() == was.Counter.Retired() {
		return err
	}
	return was.Counter.Set(ctx, l, was.Sequence)
}
