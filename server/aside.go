package server

import (
	"maps"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/wire"
)

// maxHeldBack bounds the notifications that wait for the end of a batch.
const maxHeldBack = 64 << 10

// news is what PostgreSQL tells a client only just before ReadyForQuery.
type news struct {
	notifications []byte
	settings      map[string]string
}

// Notice passes on a database's notice, at once, or its notification.
func (c *client) Notice(frame wire.Frame) {
	if frame.Type() == wire.NotificationResponse {
		if c.news.notifications = append(c.news.notifications, frame...); !c.working() || len(c.news.notifications) > maxHeldBack {
			c.tellNotifications()
		}
		return
	}
	if c.undescribed != nil && !fromParser(frame.Report()) {
		c.describeEarly()
	}
	c.out.Frame(frame)
	_ = c.out.Flush() // the loop sees any error
}

func fromParser(notice *pgconn.PgError) bool {
	return notice.Position != 0 || pgerrcode.IsSyntaxErrororAccessRuleViolation(notice.Code)
}

// Warn passes on a warning of the router's own.
func (c *client) Warn(warning *pgconn.PgError) { c.out.Notice(c.encodeReport(warning)) }

// Parameter notes the new value of a reported setting.
func (c *client) Parameter(name, value string) {
	if c.news.settings == nil {
		c.news.settings = map[string]string{}
	}
	c.news.settings[name] = value
}

func (c *client) tellNotifications() {
	_, _ = c.out.Write(c.news.notifications) // the loop sees any error
	c.news.notifications = nil
}

func (c *client) tellNews() {
	if c.news.notifications != nil {
		c.tellNotifications()
	}
	if c.news.settings != nil {
		for _, name := range slices.Sorted(maps.Keys(c.news.settings)) {
			c.out.Message(&pgproto3.ParameterStatus{Name: name, Value: c.news.settings[name]})
		}
		c.news.settings = nil
	}
}

func (c *client) decode(text []byte) []byte { return text }

func (c *client) encodeReport(report *pgconn.PgError) *pgconn.PgError { return report }
