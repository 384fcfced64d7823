package pool

import (
	"context"
	"slices"
	"strings"
	"unique"
)

// HasCustomSettingsOf reports whether the server's session has the same custom settings defined.
func (c *Conn) HasCustomSettingsOf(settings *Settings) bool {
	return c.State.Settings.customNames() == settings.custom
}

// Suit returns a connection, in place of one just acquired, that suits a session's settings.
// A server cannot forget a custom setting's name, and gives an empty string for it ever after, where a session that never set it expects NULL.
// After an error the caller has no connection.
func (c *Conn) Suit(ctx context.Context, settings *Settings) (*Conn, error) {
	if c.HasCustomSettingsOf(settings) {
		return c, nil
	}
	other := c.group.takeSuiting(func(idle *Conn) bool { return idle.HasCustomSettingsOf(settings) })
	if other == nil && settings.custom.covers(c.State.Settings.customNames()) {
		return c, nil
	}
	if other == nil {
		other = c.group.takeSuiting(func(idle *Conn) bool { return settings.custom.covers(idle.State.Settings.customNames()) })
	}
	counted := c.counted
	c.counted = false
	c.Release()
	if other == nil {
		var err error
		if other, err = c.group.open(ctx); err != nil {
			if counted {
				<-c.group.slots
			}
			return nil, err
		}
	}
	other.counted = counted
	return other, nil
}

// takeSuiting takes a live idle connection that suits, if there is one.
func (g *Group) takeSuiting(suits func(*Conn) bool) *Conn {
	g.mu.Lock()
	defer g.mu.Unlock()
	for i, c := range slices.Backward(g.idle) {
		if suits(c) && c.quiet() {
			g.idle = slices.Delete(g.idle, i, i+1)
			return c
		}
	}
	return nil
}

// names is a set of settings' names. Equal sets compare equal, and the zero value is the empty one.
type names struct{ joined unique.Handle[string] }

func namesOf(sorted []string) names {
	if len(sorted) == 0 {
		return names{}
	}
	return names{unique.Make(strings.Join(sorted, " "))}
}

func (n names) list() []string {
	if n == (names{}) {
		return nil
	}
	return strings.Fields(n.joined.Value())
}

func (n names) covers(other names) bool {
	own := n.list()
	return !slices.ContainsFunc(other.list(), func(name string) bool { return !slices.Contains(own, name) })
}
