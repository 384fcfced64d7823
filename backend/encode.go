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
	if !whole { // callers have checked; even after a bug, garbled SQL must not run
		_ = c.fail(charset.ErrUntranslatable)
	}
	return encoded
}

// FlushEncoding sends the queued changes at once if they change client_encoding to that of settings.
// Otherwise the next SQL would be written in the old encoding, and read in the new one.
func (c *Conn) FlushEncoding(settings *guc.Settings) {
	if c.queued > 0 && settings.Value("client_encoding") != c.Reported()["client_encoding"] {
		if err := c.sendQueued(); err != nil {
			_ = c.fail(err) // the next request returns it
		}
	}
}
