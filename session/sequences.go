package session

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// maxUnaskedSaves is how often a session's sequence values are saved before any client has shown that it needs them.
// Saving costs a round trip, which an application that never calls currval or lastval soon stops paying.
const maxUnaskedSaves = 64

// sequences is what currval and lastval give a session in one database. A server's session cannot be told
// those values, so the router saves them before it gives a connection back, and passes them to the calls.
type sequences struct {
	// mark equals State.Sequences of the connection that has the latest values. Another session's use changes that.
	mark uint64
	// saved is what shunt.sequence_values last gave.
	saved []byte
	// unsaved is true if values may have changed since: those of the sequences in names, or of any if all is true.
	unsaved, all bool
	names        []string
	// held is true if the unsaved values are on a connection that the session still holds.
	held bool
	// These are serials, which tell across databases where the latest nextval was. A draw is known once the saved values change.
	lastPossibleDraw, lastKnownDraw uint64
	// interrupted is true if another database may have drawn between an earlier draw here and the unsaved one.
	interrupted bool
	// mixed is true if the unsaved values may be from both before and after that draw.
	mixed bool
	// unsure is true if lastKnownDraw was set from mixed values, so that the other database's draw may be the later one.
	unsure bool
}

// UseSequences is called before a statement that may use a sequence. It hides from currval
// and lastval whatever the connection remembers that is not this session's latest.
func (s *Session) UseSequences(db mapping.Database, conn *pool.Conn) {
	l := &s.links[db]
	if l.sequences == nil {
		l.sequences = &sequences{}
	}
	if conn.State.Sequences != 0 && conn.State.Sequences != l.sequences.mark {
		s.discardSequences(conn)
	}
	l.sequences.mark = s.nextSerial()
	conn.State.Sequences = l.sequences.mark
}

// discardSequences has a connection forget its sequence values along with its next request.
// Outside a block that is a transaction of its own, since the statement may be a procedure that commits.
func (s *Session) discardSequences(conn *pool.Conn) {
	const discard = "DISCARD SEQUENCES"
	if s.tx.block {
		conn.Queue(discard)
	} else {
		conn.QueueCommitted([]string{discard}, nil)
	}
}

// ChangeSequence is UseSequences for a statement that may set a sequence, or draw from it. An empty name means any.
func (s *Session) ChangeSequence(db mapping.Database, conn *pool.Conn, name string, draws bool) error {
	s.UseSequences(db, conn)
	q := s.links[db].sequences
	interrupted := draws && q.lastPossibleDraw != 0 && q.lastPossibleDraw != s.lastDraw
	switch { // lastval must not take an earlier draw's unsaved value for one by this statement
	case !draws || !q.unsaved || !interrupted && !q.mixed:
	case s.lastValAsked.Load() || s.savesSequences() || q.held && name != "":
		if err := s.saveSequences(db); err != nil {
			return err
		}
	case !q.held: // the values of an earlier transaction need not last
		s.discardSequences(conn)
		q.mixed = false
	default:
		q.mixed = true
	}
	q.interrupted = q.interrupted || interrupted
	q.all = q.all || name == ""
	if !q.all && !slices.Contains(q.names, name) {
		q.names = append(q.names, name)
	}
	q.unsaved, q.held = true, true
	if draws {
		s.lastDraw = s.nextSerial()
		q.lastPossibleDraw = s.lastDraw
	}
	return nil
}

func (s *Session) savesSequences() bool { return s.saves < maxUnaskedSaves || s.sequencesAsked.Load() }

func (s *Session) saveSequences(db mapping.Database) error {
	l := &s.links[db]
	q := l.sequences
	var names []byte
	if !q.all {
		names = backend.JSON(q.names)
	}
	values, err := l.conn.Call("SELECT shunt.sequence_values($1, $2)", q.saved, names)
	if err != nil {
		return err
	}
	if !bytes.Equal(values, q.saved) {
		q.lastKnownDraw, q.unsure = q.lastPossibleDraw, q.mixed
	}
	*q = sequences{
		mark: q.mark, saved: values, names: q.names[:0],
		lastPossibleDraw: q.lastPossibleDraw, lastKnownDraw: q.lastKnownDraw, unsure: q.unsure,
	}
	s.saves++
	return nil
}

// leaveSequences is called before a connection is released. Values that it does not save last only until another session uses it.
func (s *Session) leaveSequences(db mapping.Database) {
	q := s.links[db].sequences
	if q != nil && q.held && (!s.savesSequences() || s.saveSequences(db) != nil) {
		q.mixed = q.mixed || q.interrupted
		q.saved = nil
		q.held = false
		q.lastKnownDraw, q.unsure = q.lastPossibleDraw, q.mixed
	}
}

// AskSequences is called before a statement that calls currval or lastval.
func (s *Session) AskSequences() {
	if !slices.ContainsFunc(s.links, func(l link) bool { return l.sequences != nil && l.sequences.held }) {
		s.sequencesAsked.Store(true)
	}
}

// SavedSequences returns what shunt.currval and shunt.lastval need to know in a database, or nil.
func (s *Session) SavedSequences(db mapping.Database) []byte {
	if int(db) >= len(s.links) || s.links[db].sequences == nil {
		return nil
	}
	return s.links[db].sequences.saved
}

// ForgetSequences completes DISCARD SEQUENCES.
func (s *Session) ForgetSequences() {
	for i := range s.links {
		s.links[i].sequences = nil
	}
}

// CurrVal returns what currval gives in a database, as text.
func (s *Session) CurrVal(db mapping.Database, sequence mapping.Name) ([]byte, error) {
	conn, err := s.Conn(db)
	if err != nil {
		return nil, err
	}
	s.UseSequences(db, conn)
	const currVal = "SELECT shunt.currval(pg_catalog.convert_from($1, 'UTF8'), " +
		"pg_catalog.convert_from($2, 'UTF8')::pg_catalog.jsonb)::pg_catalog.text"
	return conn.Call(currVal, []byte(quote.Ident(sequence.Schema, sequence.Object)), s.SavedSequences(db))
}

var errNoLastVal = sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState, "lastval is not yet defined in this session", "")

var errUnsureLastVal = sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
	"the router has not kept track of which database last drew from a sequence",
	"Retry the transaction, as it does so from now on. Or use currval or RETURNING.")

// LastVal returns what lastval gives, as text, if the session last drew from a sequence on a target. Otherwise it returns nil.
func (s *Session) LastVal() ([]byte, error) {
	s.lastValAsked.Store(true)
	var last mapping.Database
	var latest uint64
	for i, l := range slices.Backward(s.links) {
		db, q := mapping.Database(i), l.sequences
		if q == nil || q.lastPossibleDraw <= latest || db == mapping.Home && latest == 0 {
			continue
		}
		if q.unsaved && (db == mapping.Home || s.Layout.Targets[db] != nil) {
			conn, err := s.Conn(db)
			if err == nil {
				s.UseSequences(db, conn)
				err = s.saveSequences(db)
			}
			if err != nil {
				return nil, err
			}
		}
		if q.lastKnownDraw > latest {
			last, latest = db, q.lastKnownDraw
		}
	}
	if latest != 0 && s.links[last].sequences.unsure {
		return nil, errUnsureLastVal
	}
	if last == mapping.Home {
		return nil, nil
	}
	var saved struct{ Last json.Number }
	if json.Unmarshal(s.SavedSequences(last), &saved) != nil || saved.Last == "" {
		return nil, errNoLastVal
	}
	return []byte(saved.Last), nil
}
