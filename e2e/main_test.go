// Package e2e tests the router as its users meet it: through real clients, in front of real servers.
//
// A file named *_rig_test.go holds what other files share. Tests run in parallel, each on servers that it has to itself,
// except for those that keep the whole machine busy or that measure this process.
package e2e

import (
	"embed"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

//go:embed testdata
var testdata embed.FS

func TestMain(m *testing.M) { pgtest.Main(m) }
