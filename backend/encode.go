package backend

import (
	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/guc"
)

// encode returns SQL or a name, which the router has in UTF-8, in the connection's encoding.
func (c *Conn) encode(text []byte) []byte {
	if charset.ASCII(text) {
		return text
	}
	encoded, whole := charset.For(c.Reported()["client_encoding"], c.Reported()["server_encoding"]).Encode(text)
	if !whole { // callers have checked, so this only keeps a slip from running
		_ = c.fail(charset.ErrUntranslatable)
	}
	return encoded
}

// FlushEncoding sends the changes that are queued, if they bring the connection to settings with another client encoding.
// SQL must be written in the encoding that the server will read it in.
func (c *Conn) FlushEncoding(settings *guc.Settings) {
	if c.queued > 0 && settings.Value("client_encoding") != c.Reported()["client_encoding"] {
		if err := c.sendQueued(); err != nil {
			_ = c.fail(err) // the next request returns it
		}
	}
}
