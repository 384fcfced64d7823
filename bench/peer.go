package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/fixtures"
)

// A peer is a process that stands between the clients and PostgreSQL.
// Only stop ends it, so any earlier end is a fault to report.
type peer struct {
	url     string
	cmd     *exec.Cmd
	sandbox *fixtures.Sandbox
	exited  chan struct{}
	output  bytes.Buffer // to be read only once it has exited
	// another starts a peer like this one.
	another func(context.Context) (*peer, error)
}

// A launcher returns the command that serves a port, in a sandbox that has tls.crt and tls.key.
type launcher func(sandbox *fixtures.Sandbox, port int) (*exec.Cmd, error)

func startPeer(ctx context.Context, database string, launch launcher) (*peer, error) {
	sandbox, err := fixtures.NewSandbox("sh", "-c", "kill $(cat pgbouncer.pid)")
	if err != nil {
		return nil, err
	}
	p := &peer{sandbox: sandbox, another: func(ctx context.Context) (*peer, error) { return startPeer(ctx, database, launch) }}
	port, portErr := fixtures.FreePort()
	certificate, err := fixtures.NewCertificate("bench")
	if err == nil {
		err = errors.Join(portErr, sandbox.WriteFile("tls.crt", certificate.Cert), sandbox.WriteFile("tls.key", certificate.Key))
	}
	if err == nil {
		p.cmd, err = launch(sandbox, port)
	}
	if err == nil {
		err = p.start(ctx, port, database)
	}
	if err != nil {
		return nil, errors.Join(err, sandbox.Close())
	}
	return p, nil
}

func startRouter(ctx context.Context, path, homeURL string, poolSize int) (*peer, error) {
	home, err := pgconn.ParseConfig(homeURL)
	if err != nil {
		return nil, err
	}
	return startPeer(ctx, home.Database, func(sandbox *fixtures.Sandbox, port int) (*exec.Cmd, error) {
		cmd := exec.Command(path, "serve", "--home", homeURL, "--listen", fmt.Sprintf("127.0.0.1:%d", port),
			"--pool-size", strconv.Itoa(poolSize),
			"--tls-cert", filepath.Join(sandbox.Dir, "tls.crt"), "--tls-key", filepath.Join(sandbox.Dir, "tls.key"))
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // spares it a Ctrl-C
		return cmd, nil
	})
}

const pgbouncerConfig = `[databases]
* = host=127.0.0.1 port=%d user=%s

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
pidfile = pgbouncer.pid
auth_type = any
pool_mode = transaction
default_pool_size = %d
max_client_conn = 6000
client_tls_sslmode = allow
client_tls_cert_file = tls.crt
client_tls_key_file = tls.key
log_connections = 0
log_disconnections = 0
`

func startPgBouncer(ctx context.Context, server *fixtures.Server, poolSize int) (*peer, error) {
	return startPeer(ctx, database, func(sandbox *fixtures.Sandbox, port int) (*exec.Cmd, error) {
		config := fmt.Sprintf(pgbouncerConfig, server.Port, fixtures.Superuser, port, poolSize)
		return sandbox.Command(context.WithoutCancel(ctx), "pgbouncer", "pgbouncer.ini"), sandbox.WriteFile("pgbouncer.ini", config)
	})
}

// start returns once a client can log in at port. If it fails, the process is gone.
func (p *peer) start(ctx context.Context, port int, database string) error {
	p.url = fixtures.LoopbackURL(port, database)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		return err
	}
	p.exited = make(chan struct{})
	go func() {
		_ = p.cmd.Wait() // ProcessState keeps the outcome
		close(p.exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for {
		err := fixtures.Exec(ctx, p.url)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-p.exited:
			return p.errExited()
		case <-ctx.Done():
			return errors.Join(err, p.stop())
		}
	}
}

// stop ends the process. It fails, with the process's output, if that had ended by itself.
func (p *peer) stop() (err error) {
	signalErr := p.cmd.Process.Signal(os.Interrupt)
	impatience := time.AfterFunc(10*time.Second, func() { _ = p.cmd.Process.Kill() }) // fails only if it has ended
	<-p.exited
	impatience.Stop()
	if signalErr != nil {
		err = p.errExited()
	}
	return errors.Join(err, p.sandbox.Close())
}

func (p *peer) errExited() error {
	return fmt.Errorf("%s ended early, with %s:\n%s", p.cmd.Path, p.cmd.ProcessState, &p.output)
}

// kibibytes returns a measure of the process's memory, such as VmRSS. It needs Linux.
func (p *peer) kibibytes(measure string) (size float64, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), measure+":")
	_, err = fmt.Sscan(rest, &size)
	return size, err
}

// cpuTime returns what the process has used so far, or zero where that is not known.
func (p *peer) cpuTime() (total time.Duration) {
	if p == nil {
		return 0
	}
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid)) // the pattern is valid
	for _, path := range threads {
		var used time.Duration
		text, _ := os.ReadFile(path) // the thread may have ended
		_, _ = fmt.Sscan(string(text), &used)
		total += used
	}
	return total
}
