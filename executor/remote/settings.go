package remote

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/session"
)

const (
	encodingSetting = "client_encoding"
	setLocal        = "SELECT pg_catalog.set_config($1, $2, true)"
)

// carried holds the session's settings that a call takes along: those by which values are read and written.
var carried = []string{
	encodingSetting, "datestyle", "timezone", "intervalstyle", "extra_float_digits", "bytea_output", "client_min_messages",
}

var defaultsQuery = "SELECT pg_catalog.concat_ws(';', pg_catalog.current_setting('" +
	strings.Join(carried, "'), pg_catalog.current_setting('") + "'))"

// claim rids a connection of what other clients' calls have left on it.
// It keeps the server's defaults for the carried settings in the connection's State.
func (x *exchange) claim(conn *pool.Conn, client uint64) error {
	state := &conn.State
	if state.Settings == nil {
		text, err := conn.Call(defaultsQuery)
		if err != nil {
			return err
		}
		defaults := map[string]string{}
		for i, value := range strings.SplitN(string(text), ";", len(carried)) {
			defaults[carried[i]] = value
		}
		state.Settings = guc.New(defaults)
	}
	if state.DirtiedBy != 0 && (state.DirtiedBy != client || settingsChanged(conn)) {
		session.Reset(conn)
	}
	state.DirtiedBy = client
	return nil
}

// reportedAs pairs the carried settings that a server reports with the names that it gives them.
var reportedAs = [...][2]string{
	{encodingSetting, encodingSetting}, {"datestyle", "DateStyle"}, {"timezone", "TimeZone"}, {"intervalstyle", "IntervalStyle"},
}

// settingsChanged reports whether a call has changed, for good, how a connection writes values.
func settingsChanged(conn *pool.Conn) bool {
	for _, name := range reportedAs {
		if value, _ := conn.State.Settings.Get(name[0]); value != conn.Reported()[name[1]] {
			return true
		}
	}
	return false
}

// applySettings has the next request run under the session's settings.
func (x *exchange) applySettings(conn *pool.Conn, p *Partition) {
	set := func(name, value string) { conn.QueueCall(setLocal, []byte(name), []byte(value)) }
	for name, value := range p.settings {
		if !slices.Contains(carried, name) {
			set(name, value)
		}
	}
	for _, name := range carried {
		value, ok := x.session.Settings().Get(name)
		if usual, _ := conn.State.Settings.Get(name); ok && value != usual {
			set(name, value)
		}
	}
	if x.cluster.table != nil { // so that a target refuses a call that was placed by an outdated layout
		set(mapping.VersionSetting, strconv.FormatInt(x.session.Layout.Version, 10))
	}
}
