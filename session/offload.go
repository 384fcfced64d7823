package session

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/guc"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/pool"
	"github.com/pgshunt/pgshunt/replica"
)

// An offloadedStatement is one whose reads may go to replicas.
// It runs as a transaction of its own, so it can be given up without a trace.
type offloadedStatement struct {
	offload *replica.Offload
	// tx and committed are the session's, set aside.
	tx        transaction
	committed *guc.Settings
	// standbys holds the choice for each target so far, which is nil for its primary.
	standbys map[mapping.Database]*replica.Standby
	// mayRetry is true once a replica has been chosen, or was needed and not ready. The primaries may then succeed where it fails.
	mayRetry bool
}

// errNoReplica sends an offloaded statement back to the primaries. No client sees it.
var errNoReplica = errors.New("no replica has caught up")

var accessMode = regexp.MustCompile(`(?i)\bread\s+(only|write)\b`)

// readOnly reports whether the transaction seems to be READ ONLY. It only decides where reads go, so a mistake changes no answer.
func (s *Session) readOnly() bool {
	for _, entry := range slices.Backward(s.tx.journal) {
		if mode := accessMode.FindStringSubmatch(entry.sql); mode != nil {
			return strings.EqualFold(mode[1], "only")
		}
	}
	byDefault := s.current.Value("default_transaction_read_only")
	return byDefault == "on"
}

// BeginOffload lets the statement, which must only read, use replicas, and reports whether the session allows that.
// Unless the statement is its own transaction, EndOffload must follow.
func (s *Session) BeginOffload(offload *replica.Offload) bool {
	if !offload.Covers(s.current.Value("application_name")) || !s.tx.enlisted.Empty() || s.settingsStale {
		return false
	}
	lone := s.tx.alone && s.isolation() != serializable
	if mayOffload := lone || s.SnapshotPerStatement() && s.readOnly(); !mayOffload {
		return false
	}
	if !s.held.Without(mapping.Home).Empty() { // the answer may depend on state in a pinned connection, which a replica lacks
		return false
	}
	s.offloaded = &offloadedStatement{
		offload: offload, tx: s.tx, committed: s.committed, standbys: map[mapping.Database]*replica.Standby{},
	}
	s.tx.alone, s.tx.block = true, false
	s.tx.journal, s.tx.deferredSets = nil, nil
	s.committed = s.current
	return true
}

// MayRetryOnPrimary reports whether the statement's failure may be due to a replica.
func (s *Session) MayRetryOnPrimary() bool { return s.offloaded.mayRetry }

// EndOffload ends what the statement has begun on the databases, and returns to the session's own transaction.
func (s *Session) EndOffload() {
	d := s.offloaded
	s.rollBackDatabases()
	s.releaseUnpinned()
	s.tx, s.committed = d.tx, d.committed
	s.offloaded = nil
	s.tx.mayLag = mapping.Everywhere
}

// group returns the connections from which the statement takes one to a database.
func (s *Session) group(db mapping.Database) (*pool.Group, error) {
	l, d := s.link(db), s.offloaded
	if d == nil || db == mapping.Home {
		return l.group, nil
	}
	standby, chosen := d.standbys[db]
	if !chosen {
		standby = d.offload.Choose(s.ctx, db, s.Layout.Targets[db], s.login.Role)
		d.standbys[db] = standby
	}
	switch {
	case standby == nil && d.tx.alone:
		return l.group, nil
	case standby == nil: // a block must read a primary in its own transaction, which tracks the commits that it has seen
		d.mayRetry = true
		return nil, errNoReplica
	}
	d.mayRetry = true
	return s.standbyGroup(db, standby), nil
}

// maxStandbyGroups bounds the groups that a link remembers, since a replica that restarts is a new one.
const maxStandbyGroups = 16

func (s *Session) standbyGroup(db mapping.Database, standby *replica.Standby) *pool.Group {
	l := &s.links[db]
	if l.standbyGroups == nil || len(l.standbyGroups) > maxStandbyGroups {
		l.standbyGroups = map[*replica.Standby]*pool.Group{}
	}
	if l.standbyGroups[standby] == nil {
		name := fmt.Sprintf("a replica of target %q", s.Layout.DatabaseName(db))
		key := pool.Key{Database: standby.Config, Login: s.login.Key}
		l.standbyGroups[standby] = s.Pool.Group(key, name, standbyDialer(s.login, standby))
	}
	return l.standbyGroups[standby]
}

func standbyDialer(who Login, standby *replica.Standby) pool.Dialer {
	return func(ctx context.Context) (*pgconn.HijackedConn, error) {
		conn, err := who.Dial(ctx, standby.Config)
		if err != nil && ctx.Err() == nil {
			standby.Refused(who.Role, err)
		}
		return conn, err
	}
}

// onStandby reports whether the statement reads a database on a replica.
func (s *Session) onStandby(db mapping.Database) bool {
	return s.offloaded != nil && s.offloaded.standbys[db] != nil
}

// catchUpReplicas is called once a cut is made. A snapshot on a replica then agrees with it if one on the primary would.
func (s *Session) catchUpReplicas(dbs mapping.Set) error {
	for db := range dbs.All() {
		if s.onStandby(db) && !s.offloaded.standbys[db].CatchUp(s.ctx) {
			return errNoReplica
		}
	}
	return nil
}

// limitLockWait keeps a read from waiting long on a replica while it holds locks elsewhere, where no deadlock would be seen.
func (s *Session) limitLockWait(db mapping.Database) {
	if s.onStandby(db) && s.held.Len() > 1 {
		s.links[db].conn.QueueCall("SELECT pg_catalog.set_config('lock_timeout', '250ms', true)")
	}
}
