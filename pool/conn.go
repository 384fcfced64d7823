package pool

import (
	"time"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/guc"
)

// A Conn is a connection that belongs to a Group.
type Conn struct {
	*backend.Conn
	// State is what its holders have left in the server's session. The holder keeps it up to date.
	State  SessionState
	Opened time.Time

	group *Group
	// hasSlot is true while it counts against the group's size.
	hasSlot            bool
	idleSince, expires time.Time
	quiet              func() bool
}

// SessionState is the state of a server's session that outlasts a transaction.
type SessionState struct {
	Settings *guc.Settings
	// Version is the layout version that the session has been told.
	Version int64
	// DirtiedBy is the client session, if any, that ran code here which may have left anything behind.
	DirtiedBy uint64
	// Sequences marks the latest use of a sequence here.
	Sequences uint64
}

// Release gives a connection back, or closes it if it is not fit for another caller.
func (c *Conn) Release() {
	// The slot is freed last, so that whoever waits for it finds the connection. By then c may have a new holder.
	defer c.group.freeSlot(c.hasSlot)
	c.hasSlot = false
	c.OnNotice = nil
	c.idleSince = time.Now()
	if !c.Reusable() || c.idleSince.After(c.expires) {
		c.close()
	} else {
		c.group.putIdle(c)
	}
}

// Retire is Release for a connection that is not to be used again.
func (c *Conn) Retire() {
	c.close()
	c.Detach()
}

// Detach stops counting a connection against its group's size, for a client that will keep it indefinitely.
func (c *Conn) Detach() {
	c.group.freeSlot(c.hasSlot)
	c.hasSlot = false
}

func (c *Conn) close() {
	c.Close()
	pool := c.group.pool
	pool.mu.Lock()
	defer pool.mu.Unlock()
	delete(pool.open, c)
}
