package pool

import (
	"time"
	"unique"

	"github.com/pgshunt/pgshunt/wire"
)

// batcherKey is the state of a connection that reads must agree on.
type batcherKey struct {
	settings unique.Handle[string]
	version  int64
}

// Batcher returns the lane for sessions with some settings and a layout version.
func (g *Group) Batcher(settings *Settings, version int64) *Batcher {
	key := batcherKey{settings.id, version}
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.batchers[key]
	if l == nil {
		l = &Batcher{}
		g.batchers[key] = l
	}
	return l
}

// readAll sends some reads before one Sync, and collects their replies. Those after one that fails are not answered.
// If there are several and they take too long, it reports a stall and leaves the connection busy.
func (c *Conn) readAll(batch []*SharedRead) (stalled bool, err error) {
	for _, r := range batch {
		c.writeBind(&r.Request)
		c.writeDescribe("")
		c.writeExecute("", 0)
	}
	if err := c.start(false); err != nil {
		return false, err
	}
	var deadline time.Time
	if len(batch) > 1 {
		deadline = time.Now().Add(maxStall)
	}
	for c.Busy() {
		// The second look tells a server that has sent nothing from a router that was too busy to see it.
		if !deadline.IsZero() && !c.in.Buffered() && !c.RepliesWithin(time.Until(deadline)) && !c.RepliesWithin(100*time.Microsecond) {
			return true, nil
		}
		frame, err := c.in.Next()
		if err != nil {
			return false, c.fail(err)
		}
		if frame.Type() == wire.NoticeResponse && !deadline.IsZero() && c.queued == 0 && len(batch) > 0 {
			batch[0].Reply = append(batch[0].Reply, frame...)
		} else if c.concernsRequest(frame) {
			if batch[0].Reply = append(batch[0].Reply, frame...); frame.Type() == wire.CommandComplete {
				batch[0].answered, batch = true, batch[1:]
			}
		}
	}
	return false, c.Drain()
}
