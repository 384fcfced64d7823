// Package e2e tests the router as its users meet it: through real clients, in front of real servers.
package e2e

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
