package pool

import (
	"time"
	"unique"

	"github.com/pgshunt/pgshunt/wire"
)

// laneKey is the state of a connection that reads must agree on.
type laneKey struct {
	settings unique.Handle[string]
	version  int64
}

// Lane returns the lane for sessions with some settings and a layout version.
func (g *Group) Lane(settings *Settings, version int64) *Lane {
	key := laneKey{settings.id, version}
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.lanes[key]
	if l == nil {
		l = &Lane{}
		g.lanes[key] = l
	}
	return l
}

// readAll sends some reads before one Sync, and collects their replies. Those after one that fails are not answered.
// If there are several and they take too long, it reports a stall and leaves the connection busy.
func (c *Conn) readAll(batch []*Read) (stalled bool, err error) {
	for _, r := range batch {
		c.bind(&r.Request)
		c.describePortal("")
		c.execute("", 0)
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
		if !deadline.IsZero() && !c.in.Buffered() && !c.Answers(time.Until(deadline)) && !c.Answers(100*time.Microsecond) {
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
