package backend

import (
	"time"

	"github.com/pgshunt/pgshunt/wire"
)

// A Read is a query whose whole answer is collected, so that another goroutine can run it in a batch.
type Read struct {
	Request Request
	// Reply holds the frames of the answer, up to its CommandComplete. Answered is true once it has that.
	Reply    []byte
	Answered bool
}

// RunBatch sends some reads before one Sync, and collects their replies. Those after one that fails are not answered.
// If there are several and they take longer than maxStall, it reports that they have stalled, and leaves the connection busy.
func (c *Conn) RunBatch(batch []*Read, maxStall time.Duration) (stalled bool, err error) {
	for _, r := range batch {
		c.writeBind(&r.Request)
		c.writeDescribe("")
		c.writeExecute("", 0)
	}
	if err := c.sync(); err != nil {
		return false, err
	}
	shared := len(batch) > 1
	var deadline time.Time
	if shared {
		deadline = time.Now().Add(maxStall)
	}
	for c.Busy() {
		if shared && !c.repliesBy(deadline) {
			return true, nil
		}
		frame, err := c.in.Next()
		if err != nil {
			return false, c.fail(err)
		}
		// A notice must reach the read's own client, and not this connection's.
		ownNotice := shared && frame.Type() == wire.NoticeResponse && c.queued == 0 && len(batch) > 0
		if !ownNotice && !c.isReply(frame) {
			continue
		}
		read := batch[0]
		read.Reply = append(read.Reply, frame...)
		if frame.Type() == wire.CommandComplete {
			read.Answered, batch = true, batch[1:]
		}
	}
	return false, c.Drain()
}

// repliesBy reports whether a reply arrives by a deadline. It checks once more afterwards, since
// a busy router may miss the deadline although the server has answered.
func (c *Conn) repliesBy(deadline time.Time) bool {
	return c.in.Buffered() || c.RepliesWithin(time.Until(deadline)) || c.RepliesWithin(100*time.Microsecond)
}
