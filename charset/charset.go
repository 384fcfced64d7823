// Package charset converts SQL between a client's encoding and UTF-8, in which the router reads and writes it.
//
// Nothing is lost on the way there and back. A character that the router does not know, or that is invalid,
// stands as one of Unicode's private ones, so the databases get the client's bytes and judge them.
// Rows and parameters are never converted: the databases speak the client's encoding.
package charset

import (
	"bytes"
	"encoding/binary"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/pgshunt/pgshunt/sqlerr"
)

// A Charset is an encoding other than UTF-8. A nil one converts nothing. It is safe for concurrent use.
type Charset struct {
	codec encoding.Encoding // nil if all its characters beyond ASCII are unknown
	// width returns the length of the character that text begins with, which is not ASCII. Nil means one byte.
	width func(text []byte) int
	// disputed holds the first and last of each run of characters that PostgreSQL reads otherwise than the codec.
	disputed [][2]string
}

// For returns the charset of a session's text, given PostgreSQL's names for its two encodings.
func For(client, server string) *Charset {
	if client == "SQL_ASCII" { // it means that nothing is converted
		client = server
	}
	return charsets[client]
}

// ErrUntranslatable refuses to write a name or a definition for a session whose encoding lacks its characters.
var ErrUntranslatable = sqlerr.Unsupported("the router cannot write this statement's names and definitions in the client's encoding",
	"Set client_encoding to UTF8.")

// private is the plane whose characters stand for one or two bytes of the client's.
const private = 0x100000

// ASCII reports whether text reads the same in every encoding.
func ASCII(text []byte) bool {
	for ; len(text) >= 8; text = text[8:] {
		if binary.LittleEndian.Uint64(text)&0x8080808080808080 != 0 {
			return false
		}
	}
	for _, b := range text {
		if b >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Cut returns the character that a client's text begins with, and the rest.
func (c *Charset) Cut(text []byte) (char, rest []byte) {
	width := 1
	switch {
	case c == nil:
		_, width = utf8.DecodeRune(text)
	case c.width != nil && text[0] >= utf8.RuneSelf:
		width = min(c.width(text), len(text))
	}
	return text[:width], text[width:]
}

// Decode returns a client's text as UTF-8. The result may be text itself.
func (c *Charset) Decode(text []byte) []byte {
	if c == nil || ASCII(text) {
		return text
	}
	decoded, known := make([]byte, 0, 2*len(text)), c.dictionary()
	for len(text) > 0 {
		var char []byte
		char, text = c.Cut(text)
		switch r, ok := known.read(char); {
		case ok:
			decoded = utf8.AppendRune(decoded, r)
		case len(char) == 2:
			decoded = utf8.AppendRune(decoded, private+rune(binary.BigEndian.Uint16(char)))
		default:
			for _, b := range char {
				decoded = utf8.AppendRune(decoded, private+rune(b))
			}
		}
	}
	return decoded
}

// Encode returns UTF-8 text in the client's encoding, and whether that has all its characters.
// Those that it lacks become question marks. The result may be text itself.
func (c *Charset) Encode(text []byte) (encoded []byte, whole bool) {
	if c == nil || ASCII(text) {
		return text, true
	}
	encoded, whole = make([]byte, 0, len(text)), true
	known := c.dictionary()
	for _, r := range string(text) {
		switch {
		case r < utf8.RuneSelf:
			encoded = append(encoded, byte(r))
		case r > private+0xff:
			encoded = binary.BigEndian.AppendUint16(encoded, uint16(r-private))
		case r >= private:
			encoded = append(encoded, byte(r-private))
		default:
			char := known.write(r)
			if char == nil {
				char, whole = []byte{'?'}, false
			}
			encoded = append(encoded, char...)
		}
	}
	return encoded, whole
}

// Lossy is Encode for text that is only to be read, or that came from the client.
func (c *Charset) Lossy(text string) string {
	if c == nil {
		return text
	}
	encoded, _ := c.Encode([]byte(text))
	return string(encoded)
}

// Has reports whether UTF-8 text can be written in the client's encoding.
func (c *Charset) Has(text string) bool {
	if c == nil {
		return true
	}
	_, whole := c.Encode([]byte(text))
	return whole
}

// A dictionary pairs the characters that convert both ways with their runes. It belongs to one goroutine.
type dictionary struct {
	*Charset
	decoder, encoder transform.Transformer
	decoded, encoded [2 * utf8.UTFMax]byte
}

func (c *Charset) dictionary() *dictionary {
	if c.codec == nil {
		return &dictionary{Charset: c}
	}
	return &dictionary{Charset: c, decoder: c.codec.NewDecoder(), encoder: c.codec.NewEncoder()}
}

func (d *dictionary) read(char []byte) (rune, bool) {
	if char[0] < utf8.RuneSelf || d.codec == nil {
		return rune(char[0]), char[0] < utf8.RuneSelf
	}
	n, _, _ := d.decoder.Transform(d.decoded[:], char, true) // what fails does not come back the same
	r, _ := utf8.DecodeRune(d.decoded[:n])
	return r, r >= utf8.RuneSelf && bytes.Equal(d.write(r), char)
}

// write returns a rune's bytes, which are valid until the next call, or nil.
func (d *dictionary) write(r rune) []byte {
	if d.codec == nil || r == utf8.RuneError || r >= private || unicode.Is(unicode.Co, r) { // codecs differ on private characters
		return nil
	}
	n, _, err := d.encoder.Transform(d.encoded[:], utf8.AppendRune(d.decoded[:0], r), true)
	if err != nil {
		return nil
	}
	char := d.encoded[:n]
	for _, run := range d.disputed {
		if len(char) == len(run[0]) && run[0] <= string(char) && string(char) <= run[1] {
			return nil
		}
	}
	return char
}
