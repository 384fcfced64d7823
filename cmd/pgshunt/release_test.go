//go:build release

package main

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	pgtest.Must(t, err)
	return strings.TrimSpace(string(out))
}

func TestRelease(t *testing.T) {
	const root = "../.."
	archive := filepath.Join(root, output(t, "make", "--silent", "--no-print-directory", "-C", root, "release", "VERSION=v0.0.0-test"))
	defer os.Remove(archive)             //nolint:errcheck // git ignores it
	defer os.Remove(archive + ".sha256") //nolint:errcheck // likewise
	packed, err := os.ReadFile(archive)
	pgtest.Must(t, err)
	contains(t, output(t, "cat", archive+".sha256"), fmt.Sprintf("%x  %s", sha256.Sum256(packed), filepath.Base(archive)))

	t.Chdir(unpack(t, archive))
	for _, name := range []string{"LICENSE", "THIRD_PARTY_LICENSES", "docs/operations.md", "systemd/pgshunt.service", "completions/pgshunt.fish"} {
		if info, err := os.Stat(name); err != nil || info.Size() == 0 {
			t.Errorf("the archive lacks %s", name)
		}
	}
	contains(t, output(t, "./pgshunt", "--version"), "pgshunt v0.0.0-test (")

	pgtest.LeavesNoFiles(t)
	listen := freeAddress(t)
	demo := exec.CommandContext(t.Context(), "./pgshunt", "demo", "--listen", listen)
	demo.Env, demo.Stderr = append(os.Environ(), "PGOPTIONS=-c search_path=elsewhere", "PGSERVICE=absent"), t.Output()
	tour, err := demo.StdoutPipe()
	pgtest.Must(t, err)
	pgtest.Must(t, demo.Start())
	for lines := bufio.NewScanner(tour); lines.Scan() && !strings.HasPrefix(lines.Text(), "Ctrl-C"); {
		t.Log(lines.Text())
	}
	pgtest.Want(t, pgtest.Connect(t, "postgres://postgres@"+listen+"/shop"), "SELECT count(*) > 0 FROM orders", "t")
	pgtest.Must(t, demo.Process.Signal(os.Interrupt))
	pgtest.Must(t, demo.Wait())
}

func unpack(t *testing.T, archive string) (dir string) {
	dir = t.TempDir()
	output(t, "tar", "-xzf", archive, "-C", dir, "--strip-components=1")
	return dir
}
