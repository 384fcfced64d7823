package executor

import (
	"bytes"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/session"
)

// Activity returns the rows of one of the router's views as JSON, with the details of only the roles that are observed.
type Activity func(view compiler.ActivityView, observed func(role string) bool) []byte

// readVisibleRoles asks home whose activity the session may see, if the statement reads an activity view.
// The router filters the rows itself, since they travel in the query's text, which the role can read in pg_stat_activity.
func (e *execution) readVisibleRoles() error {
	if !e.query.ShowsActivity {
		return nil
	}
	roles, err := session.Ask[map[string]bool](e.session, "SELECT shunt.observed_roles()")
	if err == nil {
		e.maySeeRole = func(role string) bool { return roles == nil || roles[role] }
	}
	return err
}

// listActivity gives no rows to a statement that is only explained.
func (e *execution) listActivity(view compiler.ActivityView) []byte {
	if e.maySeeRole == nil {
		return []byte("[]")
	}
	document := e.engine.Activity(view, e.maySeeRole)
	if !e.session.Unicode() {
		return escapeNonASCII(document)
	}
	return document
}

// escapeNonASCII makes JSON read the same in any client encoding.
func escapeNonASCII(document []byte) (escaped []byte) {
	for _, unit := range utf16.Encode(bytes.Runes(document)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}
