package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
)

// asCommand, in the environment, makes the test program be pgshunt.
const asCommand = "TEST_AS_PGSHUNT"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	pgtest.Main(m)
}

// A site is a home with two targets, and the addresses at which routers serve it.
type site struct {
	*testing.T
	*cluster.Cluster
	listen, metrics string
	url             string
}

func newSite(t *testing.T) *site {
	s := &site{T: t, Cluster: routertest.Cluster(t, 2), listen: freeAddress(t), metrics: freeAddress(t)}
	var err error
	s.url, err = s.RouterURL(s.listen)
	pgtest.Must(t, err)
	return s
}

func freeAddress(t *testing.T) string {
	port, err := fixtures.FreePort()
	pgtest.Must(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

// addAccounts distributes a table, with the ids below 10 on t1 and the others on t2.
func (s *site) addAccounts() {
	pgtest.Must(s, s.EnableRouting(s.Context(), s.url))
	pgtest.Must(s, fixtures.Exec(s.Context(), s.url, "CREATE TABLE accounts (id integer)",
		"CALL shunt.distribute_table('accounts', method => 'range', key => 'id', bounds => '{10}', targets => '{t1,t2}')"))
}

func (s *site) connect() *pgconn.PgConn { return pgtest.Connect(s, s.url) }

// tryConnect logs in and out again.
func (s *site) tryConnect(url string) error {
	return fixtures.Exec(s.Context(), url)
}

func (s *site) get(path string) (status int, body string) {
	s.Helper()
	response, err := http.Get("http://" + s.metrics + path)
	pgtest.Must(s, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	pgtest.Must(s, err)
	return response.StatusCode, string(text)
}

func (s *site) wantStatus(path string, want int) {
	s.Helper()
	if got, body := s.get(path); got != want {
		s.Errorf("%s gave %d, want %d: %s", path, got, want, body)
	}
}

// sleep starts a statement that takes long, and returns once home is running it.
func (s *site) sleep(conn *pgconn.PgConn) <-chan error {
	sql := fmt.Sprintf("SELECT pg_sleep(600), %d", time.Now().UnixNano())
	result := pgtest.Background(s, conn, sql)
	pgtest.Await(s, pgtest.Connect(s, s.Home.URL), "SELECT wait_event FROM pg_stat_activity WHERE query = '"+sql+"'", "PgSleep")
	return result
}

// A process is a router that runs by itself.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
}

// launch starts a router. A later flag overrides an earlier one.
func (s *site) launch(flags ...string) *process {
	p := &process{t: s.T, logPath: filepath.Join(s.TempDir(), "log"), ended: make(chan struct{})}
	log, err := os.Create(p.logPath)
	pgtest.Must(s, err)
	defer log.Close()
	p.cmd = exec.Command(os.Args[0], append([]string{"serve"}, flags...)...)
	p.cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0",
		"PGSHUNT_HOME="+s.Home.URL, "PGSHUNT_LISTEN="+s.listen, "PGSHUNT_METRICS="+s.metrics, "PGSHUNT_DRAIN_TIMEOUT=5m")
	p.cmd.Stderr = log
	pgtest.Must(s, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // exits looks at the status
		close(p.ended)
	}()
	s.Cleanup(func() {
		_ = p.cmd.Process.Kill() // it may have ended
		if <-p.ended; s.Failed() || strings.Contains(p.log(), "DATA RACE") {
			s.Errorf("the log of pgshunt serve %q:\n%s", flags, p.log())
		}
	})
	return p
}

// start launches a router and waits until it serves.
func (s *site) start(flags ...string) *process {
	s.Helper()
	p := s.launch(flags...)
	p.logs(`"message":"serving"`)
	return p
}

func (p *process) log() string {
	text, err := os.ReadFile(p.logPath)
	pgtest.Must(p.t, err)
	return string(text)
}

func (p *process) logs(text string) {
	p.t.Helper()
	pgtest.Eventually(p.t, "the log has "+text, func() bool { return strings.Contains(p.log(), text) })
}

func (p *process) signal(signal syscall.Signal) { pgtest.Must(p.t, p.cmd.Process.Signal(signal)) }

func (p *process) exits(status int) {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(pgtest.Patience):
		p.t.Fatal("the router did not end")
	}
	if got := p.cmd.ProcessState.ExitCode(); got != status {
		p.t.Errorf("the router ended with %d, want %d", got, status)
	}
}
