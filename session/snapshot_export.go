package session

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/backend"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// To a client, snapshots that agree are one, whose identifier lists each database's: "home=… t1=… t2=…".
// So any router can import it, and a backup can hand each part to a pg_dump of that database.

// ExportSnapshots returns the targets' part of the identifier. It is empty unless the transaction has snapshots that agree.
func (s *Session) ExportSnapshots() (identifier []byte, err error) {
	if snap := &s.tx.snapshots; !snap.taken || !snap.on.Has(mapping.Home) {
		return nil, nil
	}
	for db := range s.tx.snapshots.on.Without(mapping.Home).All() {
		its, err := s.Held(db).Call("SELECT pg_catalog.pg_export_snapshot()")
		if err != nil {
			return nil, err
		}
		identifier = fmt.Appendf(identifier, " %s=%s", url.QueryEscape(s.Layout.DatabaseName(db)), its)
	}
	return identifier, nil
}

// ImportSnapshots runs SET TRANSACTION SNAPSHOT in a block.
func (s *Session) ImportSnapshots(identifier string) error {
	parts, ok := s.readIdentifier(identifier)
	if !ok {
		parts = map[mapping.Database]string{mapping.Home: identifier} // it is home's own, or home words the error
	}
	imported := snapshots{taken: true, refused: map[mapping.Database]error{}}
	for db := range parts {
		imported.on = imported.on.With(db)
	}
	for db := range imported.on.All() {
		if err := s.acquire(db); err != nil {
			return err
		}
		if !s.tx.enlisted.Has(db) {
			s.enlist(db)
		}
		if err := s.Held(db).Do(backend.Command("SET TRANSACTION SNAPSHOT " + quote.Literal(parts[db]))); err != nil {
			return err
		}
	}
	for db, target := range s.Layout.Targets {
		imported.refused[db] = sqlerr.New(pgerrcode.FeatureNotSupported, "the imported snapshot does not cover "+target.Name,
			"Export it through the router, from a REPEATABLE READ transaction, while the target is up.")
	}
	s.tx.snapshots = imported
	return s.takeImportedLayout()
}

// readIdentifier reports false unless each part names a database, and one names home.
func (s *Session) readIdentifier(identifier string) (map[mapping.Database]string, bool) {
	databases := map[string]mapping.Database{"home": mapping.Home}
	for db, target := range s.Layout.Targets {
		databases[url.QueryEscape(target.Name)] = db
	}
	parts := map[mapping.Database]string{}
	for part := range strings.FieldsSeq(identifier) {
		name, its, _ := strings.Cut(part, "=")
		db, known := databases[name]
		if !known {
			return nil, false
		}
		parts[db] = its
	}
	return parts, parts[mapping.Home] != ""
}
