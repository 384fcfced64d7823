package copydata

import "cmp"

// Encodings holds PostgreSQL's names for those that a COPY involves.
type Encodings struct{ File, Client, Server string }

// EncodingsOf returns those of a COPY, given the settings that a server has reported and the statement's ENCODING, if it has one.
func EncodingsOf(reported map[string]string, named string) Encodings {
	client := reported["client_encoding"]
	return Encodings{File: cmp.Or(named, client), Client: client, Server: reported["server_encoding"]}
}

// Converted reports whether the file's text is stored as other bytes.
func (e Encodings) Converted() bool {
	return e.File != e.Server && e.File != "SQL_ASCII" && e.Server != "SQL_ASCII"
}
