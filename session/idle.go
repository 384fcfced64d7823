package session

import (
	"strconv"
	"strings"
	"time"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
)

const idleSetting = "idle_in_transaction_session_timeout"

// IdleTimeout returns how long the client may be silent in its transaction, or zero for any time.
// The router must see to that, since a database cannot tell a silent client from one that is busy elsewhere.
func (s *Session) IdleTimeout() time.Duration {
	if idleTimeout(s.current) == 0 {
		return 0
	}
	settings, err := s.showSettings(idleSetting)
	if err != nil { // home's transaction has failed
		settings = s.current
	}
	return idleTimeout(settings)
}

// idleTimeout reads a number of milliseconds, or what SHOW gives.
func idleTimeout(settings *guc.Settings) time.Duration {
	value := settings.Value(idleSetting)
	digits := strings.TrimRight(value, "msinhd")
	if digits == "" {
		return 0
	}
	count, _ := strconv.Atoi(digits) // home wrote it
	return time.Duration(count) * timeUnits[value[len(digits):]]
}

var timeUnits = map[string]time.Duration{
	"": time.Millisecond, "ms": time.Millisecond, "s": time.Second, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
}

// stopOtherIdleClocks keeps the transaction's other databases from timing out while the statement uses one.
func (s *Session) stopOtherIdleClocks(db mapping.Database) {
	for other := range s.tx.enlisted.Without(db).Minus(s.alignment.idleClockStopped).All() {
		s.alignment.idleClockStopped = s.alignment.idleClockStopped.With(other)
		if l := &s.links[other]; idleTimeout(l.state().settings) > 0 || idleTimeout(s.current) > 0 {
			l.conn.StopIdleClock()
		}
	}
}
