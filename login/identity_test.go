package login_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/login"
)

func TestKeys(t *testing.T) {
	d := openDoor(t, doorOptions{hba: "host all all all scram-sha-256"})
	identities := func() []*login.Identity {
		return []*login.Identity{
			{Role: "trusted"},
			{Role: "alice"},
			login.WithPassword("trusted", password),
			login.WithPassword("trusted", "another"),
			login.WithPassword("alice", password),
			d.admit(t, "user=trusted").Identity,
			d.admit(t, "user=alice").Identity,
		}
	}
	again := identities()
	for i, a := range identities() {
		for j, b := range again {
			if equal := a.Key() == b.Key(); equal != (i == j) {
				t.Errorf("identities %d and %d: equal keys = %t", i, j, equal)
			}
		}
	}
}

func TestIdentityPrintsNoSecret(t *testing.T) {
	id := login.WithPassword("alice", password)
	encoded, err := json.Marshal(id)
	pgtest.Must(t, err)
	printed := string(encoded)
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q"} {
		printed += fmt.Sprintf(strings.Repeat(verb, 4), id, *id, struct{ hidden *login.Identity }{id}, id.Key())
	}
	if strings.Contains(printed, password) || !strings.Contains(printed, "alice") {
		t.Errorf("got %s", printed)
	}
}
