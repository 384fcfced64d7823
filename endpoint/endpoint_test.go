package endpoint

import (
	"context"
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/rs/zerolog"
)

func parse(t *testing.T, conninfo string) *pgconn.Config {
	t.Helper()
	config, err := pgconn.ParseConfig(conninfo)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestAddress(t *testing.T) {
	for conninfo, want := range map[string]string{
		"host=a port=1 user=ann dbname=d password=x sslmode=prefer": "host=a port=1 dbname=d user=ann",
		"postgres://ann:x@a:1,b:2,a:3/d?sslmode=prefer":             "host=a,b,a port=1,2,3 dbname=d user=ann",
	} {
		if got := Address(parse(t, conninfo)); got != want {
			t.Errorf("%s leads to %s, want %s", conninfo, got, want)
		}
	}
}

// A probe is what a host is found to be, after a delay.
type probe struct {
	after   time.Duration
	host    int
	history History
	err     error
}

func TestElection(t *testing.T) {
	const a, b = 0, 1
	primary := func(host int, timeline uint32) probe { return probe{host: host, history: History{1, timeline}} }
	standby := func(host int) probe { return probe{host: host, err: pgconn.ErrStandbyConnection} }
	down := func(host int) probe { return probe{host: host, err: errors.New("refused")} }
	late := func(d time.Duration, p probe) probe { p.after = d; return p }
	for name, c := range map[string]struct {
		probes []probe
		want   string
	}{
		"the primary need not be first":        {[]probe{standby(a), primary(b, 1)}, "b"},
		"a slow host may be the newer primary": {[]probe{primary(a, 1)}, "undecided"},
		"but is not waited for long":           {[]probe{primary(a, 1), late(2*time.Second, primary(a, 1))}, "a"},
		"unless it is the only hope":           {[]probe{standby(a), late(2*time.Second, standby(a))}, "undecided"},
		"only standbys":                        {[]probe{standby(a), standby(b)}, "none"},
		"a promotion":                          {[]probe{primary(a, 1), standby(b), primary(b, 2), primary(a, 1)}, "b"},
		"a replaced primary does not return":   {[]probe{primary(a, 1), primary(b, 2), down(b), primary(a, 1)}, "b"},
		"a primary restored to the past":       {[]probe{primary(a, 2), down(b), primary(a, 1)}, "none"},
		"another server is not followed":       {[]probe{primary(a, 1), {host: b, history: History{2, 5}}, down(a)}, "a"},
		"two promotions to one timeline":       {[]probe{down(a), primary(b, 2), primary(a, 2)}, "b"},
		"a silent primary":                     {[]probe{primary(a, 1), standby(b), {after: time.Minute, host: a, err: errSilent}}, "none"},
		"which then answers":                   {[]probe{primary(a, 1), standby(b), {after: time.Minute, host: a, err: errSilent}, primary(a, 1)}, "a"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := Attach(parse(t, "host=a,b connect_timeout=5"), zerolog.Nop())
				for _, p := range c.probes {
					time.Sleep(p.after)
					e.report(e.hosts[p.host], p.history, p.err)
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()
				got := "none"
				if h, err := e.primary(ctx); err == nil {
					got = h.config.Host
				} else if ctx.Err() != nil {
					got = "undecided"
				}
				if got != c.want {
					t.Errorf("the primary is %s, want %s", got, c.want)
				}
			})
		})
	}
}

func TestClosingSocketsEndsReadsAndLaterDials(t *testing.T) {
	dial := func(context.Context, string, string) (net.Conn, error) {
		conn, _ := net.Pipe()
		return conn, nil
	}
	sockets := NewSockets()
	conn, err := sockets.Dial(t.Context(), dial, "", "")
	if err != nil {
		t.Fatal(err)
	}
	go sockets.Close()
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("a read succeeded")
	}
	if _, err := sockets.Dial(t.Context(), dial, "", ""); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a later dial gave %v", err)
	}
}
