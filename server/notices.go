package server

import (
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/wire"
)

// maxPendingNotifications bounds the notifications that wait for the end of a batch.
const maxPendingNotifications = 64 << 10

// pendingMessages holds what PostgreSQL tells a client only just before ReadyForQuery.
type pendingMessages struct {
	notifications []byte
	settings      []reportedSetting
	// changed is true if a setting may differ from what the client was told.
	changed bool
}

type reportedSetting struct{ name, sent, current string }

// Notice forwards a database's notice at once. A notification waits for ReadyForQuery, unless the client is idle.
func (c *client) Notice(frame wire.Frame) {
	if frame.Type() == wire.NotificationResponse {
		c.pending.notifications = append(c.pending.notifications, frame...)
		if !c.working() || len(c.pending.notifications) > maxPendingNotifications {
			c.sendNotifications()
		}
		return
	}
	if c.undescribed != nil && !fromParser(frame.Report()) {
		c.describeEarly()
	}
	c.out.Frame(frame)
	_ = c.out.Flush() // the loop sees any error
}

// fromParser reports whether a notice came of reading the statement, which PostgreSQL does before it describes the rows.
func fromParser(notice *pgconn.PgError) bool {
	return notice.Position != 0 || pgerrcode.IsSyntaxErrororAccessRuleViolation(notice.Code)
}

// Warn passes on a warning of the router's own.
func (c *client) Warn(warning *pgconn.PgError) {
	c.out.Notice(c.encodeReport(warning))
	_ = c.out.Flush() // it may tell of long work; if the client is gone, the next write fails too
}

// Parameter sends the first value of a reported setting at once. A later one waits for ReadyForQuery.
func (c *client) Parameter(name, value string) {
	if name == "application_name" {
		c.application.Store(new(value))
	}
	if i := slices.IndexFunc(c.pending.settings, func(s reportedSetting) bool { return s.name == name }); i >= 0 {
		c.pending.settings[i].current = value
		c.pending.changed = true
		return
	}
	c.pending.settings = append(c.pending.settings, reportedSetting{name: name, sent: value, current: value})
	c.out.Message(&pgproto3.ParameterStatus{Name: name, Value: value})
}

func (c *client) sendNotifications() {
	_, _ = c.out.Write(c.pending.notifications) // the loop sees any error
	c.pending.notifications = nil
}

func (c *client) sendPending() {
	if c.pending.notifications != nil {
		c.sendNotifications()
	}
	if !c.pending.changed {
		return
	}
	c.pending.changed = false
	for i := range c.pending.settings {
		if s := &c.pending.settings[i]; s.current != s.sent {
			s.sent = s.current
			c.out.Message(&pgproto3.ParameterStatus{Name: s.name, Value: s.current})
		}
	}
}
