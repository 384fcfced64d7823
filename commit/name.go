package commit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pgshunt/pgshunt/mapping"
)

// An id identifies a commit among all those of one home.
type id struct {
	owner  int64 // the key of the advisory lock that the owner holds
	serial uint64
}

func (i id) String() string { return fmt.Sprintf("%d.%d", i.owner, i.serial) }

// MarshalText and UnmarshalText give an id the form that it has in shunt.decision.
func (i id) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

func (i *id) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d.%d", &i.owner, &i.serial)
	return err
}

// namePrefix begins the names of all the transactions that one home's routers prepare.
func namePrefix(layout *mapping.Snapshot) string { return "pgshunt " + layout.RouterID + " " }

// name returns the name of a commit's prepared transaction on one target. The process that prepares it comes last,
// which sets apart targets that share a server, and lets shunt.lock_waits tell whose locks it holds.
func (i id) name(layout *mapping.Snapshot, process uint32) string {
	return fmt.Sprintf("%s%s %d", namePrefix(layout), i, process)
}

// arrayOf writes databases as an integer array.
func arrayOf(dbs mapping.Set) string {
	var numbers []string
	for db := range dbs.All() {
		numbers = append(numbers, strconv.Itoa(int(db)))
	}
	return "{" + strings.Join(numbers, ",") + "}"
}
