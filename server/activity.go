package server

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/login"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/stats"
)

// presence is what other goroutines may know of a client.
type presence struct {
	connected   time.Time
	encrypted   bool
	dismissed   atomic.Bool
	state       sharedState
	application atomic.Pointer[string]
	meter       stats.Meter
}

func (s *Server) introduce(c *client, arrival *login.Arrival) {
	c.metrics, c.connected = s.metrics, time.Now()
	_, c.encrypted = arrival.Conn.(*tls.Conn)
	c.meter.Init(s.recorder, arrival.Identity.Role)
}

// timed meters a statement, or one stretch of a portal's.
func (c *client) timed(run *stats.Run, statement func() error) error {
	c.meter.Start(*run)
	err := statement()
	*run = c.meter.Stop(err, &c.log)
	return err
}

// A state is what a client is doing. It is active from a message until the next ReadyForQuery.
type state uint32

const (
	active state = iota
	idle
	idleInTransaction
	idleInFailure
	states
)

// String gives pg_stat_activity's words.
func (s state) String() string {
	return [states]string{"active", "idle", "idle in transaction", "idle in transaction (aborted)"}[s]
}

// resting returns the state that follows a ReadyForQuery with this status.
func resting(status byte) state {
	switch status {
	case 'I':
		return idle
	case 'T':
		return idleInTransaction
	}
	return idleInFailure
}

type sharedState struct{ value atomic.Uint32 }

func (s *sharedState) load() state      { return state(s.value.Load()) }
func (s *sharedState) store(next state) { s.value.Store(uint32(next)) }

// withheld stands for another role's statement, as it does in pg_stat_activity.
const withheld = "<insufficient privilege>"

// activity returns the rows of a view as JSON. A field that is left out is NULL.
func (s *Server) activity(view compiler.ActivityView, observed func(role string) bool) (document []byte) {
	switch view { // none of these types can fail
	case compiler.ClientsView:
		document, _ = json.Marshal(s.clientRows(observed))
	case compiler.PoolsView:
		document, _ = json.Marshal(s.poolRows())
	case compiler.StatementsView:
		document, _ = json.Marshal(s.statementRows(observed))
	}
	return document
}

type clientRow struct {
	PID         uint32     `json:"pid"`
	Role        string     `json:"role"`
	Application *string    `json:"application_name"`
	Address     netip.Addr `json:"client_addr,omitzero"`
	Port        uint16     `json:"client_port,omitzero"`
	TLS         *bool      `json:"tls"`
	Connected   time.Time  `json:"connected_at,omitzero"`
	State       string     `json:"state,omitzero"`
	Statement   string     `json:"statement"`
	Started     time.Time  `json:"statement_start,omitzero"`
}

func (s *Server) clientRows(observed func(string) bool) []clientRow {
	rows := []clientRow{}
	for _, entry := range s.clients.all() {
		c := entry.client
		row := clientRow{PID: entry.id, Role: c.meter.Role(), Application: c.application.Load(), Statement: withheld}
		if observed(row.Role) {
			if remote, ok := entry.client.socket.RemoteAddr().(*net.TCPAddr); ok {
				row.Address, row.Port = remote.AddrPort().Addr().Unmap().WithZone(""), remote.AddrPort().Port()
			}
			row.TLS, row.Connected, row.State = &c.encrypted, c.connected, c.state.load().String()
			row.Statement, row.Started = c.meter.Latest()
		}
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b clientRow) int { return cmp.Compare(a.PID, b.PID) })
	return rows
}

type poolRow struct {
	Database string `json:"database"`
	Role     string `json:"role"`
	Size     int    `json:"size"`
	InUse    int    `json:"in_use"`
	Idle     int    `json:"idle"`
	Waiting  int    `json:"waiting"`
}

// poolRows leaves out the pools of connection strings that the layout no longer has.
func (s *Server) poolRows() []poolRow {
	layout := s.cluster.Watcher.Snapshot()
	names := map[*pgconn.Config]string{s.cluster.Home: layout.DatabaseName(mapping.Home)}
	for db, target := range layout.Targets {
		names[target.Config] = layout.DatabaseName(db)
	}
	for _, r := range s.cluster.Replicas.Statuses() {
		if r.Serving != nil {
			names[r.Serving.Config] = r.Name
		}
	}
	rows := []poolRow{}
	for _, u := range s.cluster.Pool.Usage() {
		if name, current := names[u.Database]; current {
			rows = append(rows, poolRow{name, u.Login.Role(), u.Size, u.InUse, u.Idle, u.Waiting})
		}
	}
	slices.SortFunc(rows, func(a, b poolRow) int {
		return cmp.Or(cmp.Compare(a.Database, b.Database), cmp.Compare(a.Role, b.Role))
	})
	return rows
}

type statementRow struct {
	ID             int64     `json:"statement_id,omitzero"`
	Role           string    `json:"role,omitzero"`
	Statement      string    `json:"statement"`
	Plan           string    `json:"plan"`
	Calls          int64     `json:"calls"`
	Errors         int64     `json:"errors"`
	Total          float64   `json:"total_ms"`
	Mean           float64   `json:"mean_ms"`
	Max            float64   `json:"max_ms"`
	Rows           int64     `json:"rows"`
	GatheredRows   int64     `json:"gathered_rows"`
	GatheredBytes  int64     `json:"gathered_bytes"`
	GatheredTables []string  `json:"gathered_tables"`
	Since          time.Time `json:"counted_since"`
	LastRun        time.Time `json:"last_run"`
}

func (s *Server) statementRows(observed func(string) bool) []statementRow {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	rows := []statementRow{}
	for _, c := range s.recorder.Costs() {
		if !observed(c.Role) {
			c.ID, c.Statement, c.GatheredTables = 0, withheld, nil
		}
		rows = append(rows, statementRow{
			c.ID, c.Role, c.Statement, c.Plan.String(), c.Calls, c.Errors, ms(c.Time), ms(c.Time / time.Duration(c.Calls)), ms(c.MaxTime),
			c.Rows, c.GatheredRows, c.GatheredBytes, c.GatheredTables, c.Since, c.LastRun,
		})
	}
	return rows
}
