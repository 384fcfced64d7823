package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/pgshunt/pgshunt/fixtures"
)

// A peer is a process that stands between the clients and PostgreSQL.
// Only stop ends it, so any earlier end is a fault to report.
type peer struct {
	url     string
	cmd     *exec.Cmd
	sandbox *fixtures.Sandbox // nil if it needs none
	exited  chan struct{}
	output  bytes.Buffer // to be read only once it has exited
}

func startRouter(ctx context.Context, path, homeURL string, poolSize int) (*peer, error) {
	port, err := fixtures.FreePort()
	if err != nil {
		return nil, err
	}
	p := &peer{cmd: exec.Command(path, "serve", "--home", homeURL,
		"--listen", fmt.Sprintf("127.0.0.1:%d", port), "--pool-size", strconv.Itoa(poolSize))}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // spares it a Ctrl-C
	if err := p.start(ctx, port); err != nil {
		return nil, err
	}
	return p, nil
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
max_client_conn = 1000
log_connections = 0
log_disconnections = 0
`

func startPgBouncer(ctx context.Context, server *fixtures.Server, poolSize int) (*peer, error) {
	port, err := fixtures.FreePort()
	if err != nil {
		return nil, err
	}
	sandbox, err := fixtures.NewSandbox("sh", "-c", "kill $(cat pgbouncer.pid)")
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(pgbouncerConfig, server.Port, fixtures.Superuser, port, poolSize)
	if err := sandbox.WriteFile("pgbouncer.ini", config); err != nil {
		return nil, errors.Join(err, sandbox.Close())
	}
	p := &peer{cmd: sandbox.Command(context.WithoutCancel(ctx), "pgbouncer", "pgbouncer.ini"), sandbox: sandbox}
	if err := p.start(ctx, port); err != nil {
		return nil, errors.Join(err, sandbox.Close())
	}
	return p, nil
}

// start returns once a client can log in at port. If it fails, the process is gone.
func (p *peer) start(ctx context.Context, port int) error {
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
	if p.sandbox != nil {
		err = errors.Join(err, p.sandbox.Close())
	}
	return err
}

func (p *peer) errExited() error {
	return fmt.Errorf("%s ended early, with %s:\n%s", p.cmd.Path, p.cmd.ProcessState, &p.output)
}

// peakMegabytes returns the most memory that has been resident in the process. It needs Linux.
func (p *peer) peakMegabytes() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes float64
	_, err = fmt.Sscan(rest, &kibibytes)
	return kibibytes * 1024 / 1e6, err
}
