package executor

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/charset"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/mapping/watch"
)

// A clientChar is one character in a client's encoding, and the two encodings' names.
type clientChar struct{ client, server, bytes string }

// toServerEncoding returns a client's text as the databases store it, which is what a text key is hashed as.
// Only home knows exactly how it converts, so it is asked once for each character.
func (x *Executor) toServerEncoding(text []byte) (converted []byte, err error) {
	if charset.ASCII(text) || x.session.SameEncoding() {
		return text, nil
	}
	s := x.session
	client, server := s.Encodings()
	if server == "EUC_JIS_2004" { // it has one character for some pairs of Unicode's
		return convertAtHome(s.Context(), s.Watcher, text, client)
	}
	for cs := s.Charset(); len(text) > 0; {
		var char []byte
		char, text = cs.Cut(text)
		if charset.ASCII(char) {
			converted = append(converted, char...)
			continue
		}
		key := clientChar{client: client, server: server, bytes: string(char)}
		form, known := x.engine.storedForms.load(key)
		if !known {
			if form, err = convertAtHome(s.Context(), s.Watcher, char, client); err != nil {
				return nil, err
			}
			x.engine.storedForms.store(key, form)
		}
		converted = append(converted, form...)
	}
	return converted, nil
}

// convertAtHome uses the router's own connection, since the session's may be in the middle of sending the text.
func convertAtHome(ctx context.Context, w *watch.Watcher, text []byte, from string) (converted []byte, err error) {
	err = w.With(ctx, mapping.Home, func(home *pgconn.PgConn) error {
		binary := []int16{1}
		result := home.ExecParams(ctx, "SELECT pg_catalog.convert($1, $2, pg_catalog.getdatabaseencoding())",
			[][]byte{text, []byte(from)}, nil, binary, binary).Read()
		if result.Err == nil {
			converted = result.Rows[0][0]
		}
		return result.Err
	})
	return converted, err
}
