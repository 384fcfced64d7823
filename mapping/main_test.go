package mapping_test

import (
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }
