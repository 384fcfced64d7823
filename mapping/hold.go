package mapping

import (
	"slices"
	"time"
)

// A Use is what a statement does with a table. Each includes those before it.
type Use uint8

// The uses.
const (
	Reading Use = iota + 1
	Writing     // or locking rows
	Locking     // the whole table, as TRUNCATE does
)

// A Hold asks the routers to keep statements from the tables of a change.
//
// The databases' locks and fences make a change safe without it. It is there so that the change gets
// its locks under any load, and so that a transaction waits for the new layout rather than fail by the old.
type Hold struct {
	// Serial differs for each hold of a change.
	Serial int64  `json:"serial"`
	Tables []Name `json:"tables"`
	// Stops is the least use that must wait.
	Stops Use `json:"stops"`
	// Sequences is true if whatever uses a sequence must wait too.
	Sequences bool `json:"sequences"`
	// Drain is how long transactions that are under way may go on. They may have locks that the change needs.
	Drain time.Duration `json:"drain"`
}

// Covers reports whether a use of a table must wait.
func (h *Hold) Covers(table Name, use Use) bool {
	return use >= h.Stops && slices.Contains(h.Tables, table)
}
