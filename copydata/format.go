// Package copydata reads and writes the data of COPY, in its text, CSV and binary formats.
//
// It finds rows and fields where PostgreSQL does, and judges nothing: what it cannot read it passes on
// as it is, so that PostgreSQL words the error. It converts no encodings and does no I/O but to a spool.
package copydata

// A Kind is the value of COPY's FORMAT.
type Kind uint8

// The kinds of formats.
const (
	Text Kind = iota
	CSV
	Binary
)

// A Format is how rows are written. PostgreSQL must have accepted the options that it comes from.
type Format struct {
	Kind                     Kind
	Delimiter, Quote, Escape byte
	// Null and Default are the markers of those options. Default is nil if there is none.
	Null, Default []byte
	Header        bool

	// leads marks the first bytes of characters whose next byte may look like ASCII.
	leads [256]bool
}

// NewFormat returns a kind of format with its default options.
func NewFormat(kind Kind) Format {
	if kind == CSV {
		return Format{Kind: CSV, Delimiter: ',', Quote: '"', Escape: '"', Null: []byte{}}
	}
	return Format{Kind: kind, Delimiter: '\t', Null: []byte(`\N`)}
}

// In returns f for data in an encoding, named as PostgreSQL reports it.
func (f Format) In(encoding string) *Format {
	for c := 0x80; c <= 0xFF; c++ {
		switch encoding {
		case "SJIS", "SHIFT_JIS_2004":
			f.leads[c] = c < 0xA1 || c > 0xDF
		case "BIG5", "GBK", "UHC", "GB18030": // the last one's four-byte characters pass as two pairs
			f.leads[c] = true
		}
	}
	return &f
}

// width returns how many bytes to pass over at the start of b, which is not empty, so as not to stop inside a character.
func (f *Format) width(b []byte) int {
	if f.leads[b[0]] && len(b) > 1 {
		return 2
	}
	return 1
}

// escapes reports whether b, inside CSV's quotes, starts with an escape and the byte that it makes plain.
func (f *Format) escapes(b []byte) bool {
	return b[0] == f.Escape && len(b) > 1 && (b[1] == f.Escape || b[1] == f.Quote)
}

// Text's escapes for control characters, pair by pair.
const (
	controls       = "\b\f\n\r\t\v"
	controlLetters = "bfnrtv"
)

// BinaryHeader starts data in the binary format, and BinaryTrailer ends it.
const (
	BinaryHeader  = signature + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	BinaryTrailer = "\xff\xff"

	signature = "PGCOPY\n\xff\r\n\x00"
)
