package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/pgshunt/pgshunt/fixtures/cluster"
	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/server"
)

const routerVariable = "PGSHUNT_TEST_ROUTER_HOME"

// With routerVariable set, the test binary is a router on the listener that it inherits, so that it can be killed.
func init() {
	home := os.Getenv(routerVariable)
	if home == "" {
		return
	}
	go func() {
		for { // until the test's process ends
			if _, err := os.Stdin.Read(make([]byte, 1)); err != nil || json.NewEncoder(os.Stdout).Encode(ownUsage()) != nil {
				os.Exit(0)
			}
		}
	}()
	listener, err := net.FileListener(os.NewFile(3, "listener"))
	if err != nil {
		panic(err)
	}
	router, err := server.New(context.Background(), server.Config{Home: home, PoolIdle: 3 * time.Second, Log: zerolog.Nop()})
	if err != nil {
		panic(err)
	}
	panic(router.Serve(context.Background(), listener))
}

// A routerProcess keeps its address when it is killed and started again.
type routerProcess struct {
	url, home string
	listener  *os.File
	cmd       *exec.Cmd
	questions io.Writer
	answers   *json.Decoder
}

func startRouterProcess(t *testing.T, c *cluster.Cluster) *routerProcess {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	pgtest.Must(t, err)
	defer listener.Close()
	p := &routerProcess{home: c.Home.URL}
	p.url, err = c.RouterURL(listener.Addr().String())
	pgtest.Must(t, err)
	p.listener, err = listener.File()
	pgtest.Must(t, err)
	p.start(t)
	t.Cleanup(func() {
		p.kill()
		p.listener.Close()
	})
	return p
}

func (p *routerProcess) start(t *testing.T) {
	p.cmd = exec.Command(os.Args[0])
	p.cmd.Env = append(os.Environ(), routerVariable+"="+p.home, "GORACE=halt_on_error=1")
	p.cmd.ExtraFiles, p.cmd.Stderr = []*os.File{p.listener}, os.Stderr
	questions, inErr := p.cmd.StdinPipe()
	answers, outErr := p.cmd.StdoutPipe()
	pgtest.Must(t, errors.Join(inErr, outErr, p.cmd.Start()))
	p.questions, p.answers = questions, json.NewDecoder(answers)
}

func (p *routerProcess) kill() {
	_ = p.cmd.Process.Kill() // it may have been killed already
	_ = p.cmd.Wait()
}

// usage is what a router's process holds. Resident is zero on a system without /proc.
type usage struct{ Heap, Resident, Goroutines, Descriptors int }

func ownUsage() (u usage) {
	debug.FreeOSMemory()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/dev/fd")
	pages, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(pages), new(int), &u.Resident)
	return usage{int(memory.HeapAlloc), u.Resident * os.Getpagesize(), runtime.NumGoroutine(), len(descriptors)}
}

func (p *routerProcess) usage(t *testing.T) (u usage) {
	_, err := p.questions.Write([]byte{0})
	pgtest.Must(t, errors.Join(err, p.answers.Decode(&u)))
	return u
}
