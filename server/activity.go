package server

import (
	"cmp"
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/compiler"
	"github.com/pgshunt/pgshunt/mapping"
)

// withheld stands for another role's statement, as it does in pg_stat_activity.
const withheld = "<insufficient privilege>"

// activity returns the rows of a view as JSON. A field that is left out is NULL.
// observed reports whether the reader may see the details of a role's activity.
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
			row.TLS = &c.encrypted
			row.Connected = c.connected
			row.State = c.state.load().String()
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
	for _, target := range s.cluster.Replicas.Statuses() {
		for _, r := range target.Replicas {
			names[r.Config] = r.Name
		}
	}
	rows := []poolRow{}
	for _, u := range s.cluster.Pool.Usage() {
		if name, current := names[u.Database]; current {
			rows = append(rows, poolRow{
				Database: name, Role: u.Login.Role(), Size: u.Size, InUse: u.InUse, Idle: u.Idle, Waiting: u.Waiting,
			})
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

// ResetStatements empties shunt.statements. The metrics go on counting.
func (s *Server) ResetStatements() { s.recorder.Reset() }

func (s *Server) statementRows(observed func(string) bool) []statementRow {
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	rows := []statementRow{}
	for _, c := range s.recorder.Costs() {
		if !observed(c.Role) {
			c.ID, c.Statement, c.GatheredTables = 0, withheld, nil
		}
		rows = append(rows, statementRow{
			ID: c.ID, Role: c.Role, Statement: c.Statement, Plan: c.Plan.String(), Calls: c.Calls, Errors: c.Errors, Rows: c.Rows,
			Total: ms(c.Time), Mean: ms(c.Time / time.Duration(c.Calls)), Max: ms(c.MaxTime),
			GatheredRows: c.GatheredRows, GatheredBytes: c.GatheredBytes, GatheredTables: c.GatheredTables,
			Since: c.Since, LastRun: c.LastRun,
		})
	}
	return rows
}
