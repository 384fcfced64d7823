package e2e

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/wire"
)

// A wireRig has one plain database and a router, with the same rows in a table of each placement.
type wireRig struct {
	router    *routertest.Router
	reference string
}

// placements names those tables.
var placements = []string{"at_home", "mapped", "copied", "distributed"}

func newWireRig(t testing.TB) *wireRig {
	t.Helper()
	var tables strings.Builder
	for _, name := range placements {
		fmt.Fprintf(&tables, `CREATE TABLE %s (id integer CONSTRAINT %[1]s_key PRIMARY KEY, k integer, note text);
			INSERT INTO %[1]s SELECT g, g %% 3, 'note ' || g FROM generate_series(1, 7) g;`, name)
	}
	tables.WriteString(`CREATE FUNCTION chatty(n integer) RETURNS integer LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
		AS $$ BEGIN RAISE NOTICE 'saw %', n; RETURN n; END $$`)
	rig := &wireRig{routertest.New(t, 2), routertest.Reference(t, tables.String())}
	pgtest.Exec(t, rig.router.Connect(t), tables.String()+`;
		CALL shunt.add_mapping('public', 'mapped', 't1');
		CALL shunt.add_mapping('public', 'copied', 't1'); CALL shunt.add_mapping('public', 'copied', 't2');
		CALL shunt.distribute_table('distributed', key => 'id', targets => '{t1,t2}')`)
	return rig
}

func (r *wireRig) same(t testing.TB, script []string) {
	t.Helper()
	sameReplies(t, r.router.URL, r.reference, script)
}

// sameReplies requires both sides to give the same replies to a script. See testdata/wire/README.md.
func sameReplies(t testing.TB, router, reference string, script []string) {
	t.Helper()
	got, want := converse(t, router, script), converse(t, reference, script)
	if slices.Equal(got, want) {
		return
	}
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	next := func(lines []string) string { return strings.Join(lines[at:min(at+5, len(lines))], "\n") }
	t.Errorf("after\n%s\n---- the router gave\n%s\n---- and PostgreSQL\n%s", strings.Join(want[:at], "\n"), next(got), next(want))
}

// A peer is a connection that is spoken to message by message.
type peer struct {
	net.Conn
	frontend *pgproto3.Frontend
}

func dialPeer(t testing.TB, url string) *peer {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), url)
	pgtest.Must(t, err)
	raw, err := conn.Hijack()
	pgtest.Must(t, err)
	pgtest.Must(t, raw.Conn.SetDeadline(time.Now().Add(time.Minute)))
	return &peer{raw.Conn, raw.Frontend}
}

// send writes the lines of a script in one piece.
func (p *peer) send(t testing.TB, lines ...string) {
	t.Helper()
	var frames []byte
	for _, line := range lines {
		frames = append(frames, encodeLine(t, line)...)
	}
	_, err := p.Write(frames)
	pgtest.Must(t, err)
}

const connectionEnded = "the connection ended"

// until returns the replies up to one of a kind, or to the connection's end.
func (p *peer) until(kind string) (replies []string) {
	for {
		m, err := p.frontend.Receive()
		if err != nil {
			return append(replies, connectionEnded)
		}
		if replies = append(replies, showReply(m)); strings.HasPrefix(replies[len(replies)-1], kind) {
			return replies
		}
	}
}

// converse plays a script, and returns its lines with the replies among them.
func converse(t testing.TB, url string, script []string) (transcript []string) {
	t.Helper()
	p := dialPeer(t, url)
	defer p.Close()
	var batch []string
	for i, line := range script {
		transcript = append(transcript, "> "+line)
		word, awaited, _ := strings.Cut(line, " ")
		if word != "await" {
			batch, awaited = append(batch, line), "ReadyForQuery"
			if !slices.Contains([]string{"Sync", "Query", "Call"}, word) || i+1 < len(script) && strings.HasPrefix(script[i+1], "await") {
				continue
			}
		}
		p.send(t, batch...)
		batch, transcript = nil, append(transcript, p.until(awaited)...)
		if transcript[len(transcript)-1] == connectionEnded {
			break
		}
	}
	return transcript
}

// showReply leaves out what differs between any two servers, and the wording of what is not a database's own.
func showReply(m pgproto3.BackendMessage) string {
	kind := strings.TrimPrefix(fmt.Sprintf("%T", m), "*pgproto3.")
	switch m := m.(type) {
	case *pgproto3.RowDescription:
		for _, f := range m.Fields {
			kind += fmt.Sprintf(" %q(%d,%d,%d,%d,%d)", f.Name, f.TableAttributeNumber, f.DataTypeOID, f.DataTypeSize, f.TypeModifier, f.Format)
		}
		return kind
	case *pgproto3.DataRow:
		for _, value := range m.Values {
			if kind += fmt.Sprintf(" %q", value); value == nil {
				kind += "(null)"
			}
		}
		return kind
	case *pgproto3.ErrorResponse:
		return fmt.Sprintf("%s %s %s at %d %s", kind, m.SeverityUnlocalized, m.Code, m.Position, m.ConstraintName)
	case *pgproto3.NoticeResponse:
		return fmt.Sprintf("%s %s %s %q", kind, m.SeverityUnlocalized, m.Code, m.Message)
	case *pgproto3.NotificationResponse:
		return fmt.Sprintf("%s %q %q", kind, m.Channel, m.Payload)
	}
	frame, _ := m.Encode(nil) // it was decoded
	return fmt.Sprintf("%s %q", kind, wire.Frame(frame).Body())
}

var escapedByte = regexp.MustCompile(`%[0-9A-F]{2}`)

func unescape(text string) string {
	return escapedByte.ReplaceAllStringFunc(text, func(escape string) string {
		b, _ := strconv.ParseUint(escape[1:], 16, 8)
		return string([]byte{byte(b)})
	})
}

// encodeLine returns the frame that a line of a script stands for.
func encodeLine(t testing.TB, line string) []byte {
	t.Helper()
	head, text, _ := strings.Cut(line, " | ")
	words := strings.Fields(head)
	fields := map[string][]string{}
	for _, word := range words[1:] {
		key, list, _ := strings.Cut(word, "=")
		fields[key] = strings.Split(list, ",")
	}
	name := func(key string) string { return unescape(strings.Join(fields[key], ",")) }
	number := func(key string) uint32 { return append(numbers[uint32](t, fields[key]), 0)[0] }
	var values [][]byte
	for _, value := range fields["values"] {
		if values = append(values, []byte(unescape(value))); value == "NULL" {
			values[len(values)-1] = nil
		}
	}
	kind, subject := byte(wire.Statement), name("statement")
	if fields["portal"] != nil {
		kind, subject = wire.Portal, name("portal")
	}
	if text = unescape(text); words[0] == "Raw" {
		return wire.AppendFrame(nil, name("type")[0], []byte(text))
	}
	m, known := map[string]pgproto3.FrontendMessage{
		"Query": &pgproto3.Query{String: text},
		"Parse": &pgproto3.Parse{Name: name("statement"), Query: text, ParameterOIDs: numbers[uint32](t, fields["types"])},
		"Bind": &pgproto3.Bind{
			DestinationPortal: name("portal"), PreparedStatement: name("statement"), Parameters: values,
			ParameterFormatCodes: numbers[int16](t, fields["formats"]), ResultFormatCodes: numbers[int16](t, fields["results"]),
		},
		"Describe": &pgproto3.Describe{ObjectType: kind, Name: subject},
		"Close":    &pgproto3.Close{ObjectType: kind, Name: subject},
		"Execute":  &pgproto3.Execute{Portal: name("portal"), MaxRows: number("rows")},
		"Call": &pgproto3.FunctionCall{
			Function: number("function"), Arguments: values, ArgFormatCodes: numbers[uint16](t, fields["formats"]), ResultFormatCode: uint16(number("results")),
		},
		"Sync": &pgproto3.Sync{}, "Flush": &pgproto3.Flush{}, "Terminate": &pgproto3.Terminate{},
		"CopyData": &pgproto3.CopyData{Data: []byte(text)}, "CopyDone": &pgproto3.CopyDone{}, "CopyFail": &pgproto3.CopyFail{Message: text},
	}[words[0]]
	if !known {
		t.Fatalf("no such message: %s", line)
	}
	frame, err := m.Encode(nil)
	pgtest.Must(t, err)
	return frame
}

func numbers[N int16 | uint16 | uint32](t testing.TB, words []string) (list []N) {
	t.Helper()
	for _, word := range words {
		n, err := strconv.Atoi(word)
		pgtest.Must(t, err)
		list = append(list, N(n))
	}
	return list
}

// expand turns the shorthand Run into its four messages, and puts a table's name in.
func expand(lines []string, table string) (script []string) {
	for _, line := range lines {
		line = strings.ReplaceAll(line, "$T", table)
		if rest, ok := strings.CutPrefix(line, "Run"); ok {
			fields, sql, _ := strings.Cut(rest, " | ")
			script = append(script, "Parse | "+sql, "Bind"+fields, "Describe portal", "Execute")
		} else {
			script = append(script, line)
		}
	}
	return script
}
