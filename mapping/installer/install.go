// Package installer creates and upgrades the shunt schema, and tells which format of it a database has.
//
// The schema is the SQL in sql/. Home and the targets get the same, and what a released format installs never changes.
package installer

import (
	"context"
	"embed"
	"fmt"
	"io/fs"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/housekeeping/query"
	"github.com/pgshunt/pgshunt/sqlerr"
)

// Format is the version of the shunt schema that this program reads and writes.
const Format = 2

// scripts run in the order of their names. Each is safe to repeat, on any earlier format too.
// None may lock a user's table: a prepared transaction could hold it, and no router recovers one until the upgrade is done.
//
//go:embed sql/*.sql
var scripts embed.FS

// beginInstall makes concurrent installs take turns, and fixes what the scripts' meaning depends on.
const beginInstall = `
	BEGIN ISOLATION LEVEL READ COMMITTED;
	SET LOCAL search_path = pg_catalog, pg_temp;
	SET LOCAL standard_conforming_strings = on;
	SET LOCAL client_min_messages = warning;
	SELECT pg_advisory_xact_lock(x'70677368756e7400'::bigint)`

// Install creates or upgrades the shunt schema in conn's database, be it home or a target.
// It is safe to repeat and to run concurrently, and needs only the right to create a schema.
func Install(ctx context.Context, conn *pgconn.PgConn) error {
	if err := runScripts(ctx, conn); err != nil {
		_ = query.Script(ctx, conn, "ROLLBACK") // if this fails, the connection is gone, and the transaction with it
		return err
	}
	return query.Script(ctx, conn, "COMMIT")
}

func runScripts(ctx context.Context, conn *pgconn.PgConn) error {
	if err := query.Script(ctx, conn, beginInstall); err != nil {
		return err
	}
	stored, err := StoredFormat(ctx, conn)
	if err != nil {
		return err
	}
	if stored > Format {
		return CheckFormat("this database", stored)
	}
	names, err := fs.Glob(scripts, "sql/*.sql")
	if err != nil {
		return err
	}
	for _, name := range names {
		script, err := scripts.ReadFile(name)
		if err != nil {
			return err
		}
		if err := query.Script(ctx, conn, string(script)); err != nil {
			return fmt.Errorf("install %s: %w", name, err)
		}
	}
	return query.Exec(ctx, conn, "UPDATE shunt.installation SET format = $1 WHERE format <> $1", query.JSON(Format))
}

// Installed reports whether the database with this name has the shunt schema. One of another format is an error.
func Installed(ctx context.Context, name string, conn *pgconn.PgConn) (bool, error) {
	stored, err := StoredFormat(ctx, conn)
	if err != nil || stored == 0 {
		return false, err
	}
	err = CheckFormat(name, stored)
	return err == nil, err
}

// StoredFormat returns zero if there is no shunt schema.
func StoredFormat(ctx context.Context, conn *pgconn.PgConn) (int, error) {
	present, err := query.Value[bool](ctx, conn, `
		SELECT pg_catalog.to_jsonb(EXISTS (
			SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'shunt' AND tablename = 'installation'))`)
	if err != nil || !present {
		return 0, err
	}
	return query.Value[int](ctx, conn, "SELECT format FROM shunt.installation")
}

// CheckFormat refuses any format but Format in the database with this name.
func CheckFormat(name string, stored int) error {
	if stored == Format {
		return nil
	}
	hint := "Upgrade pgshunt."
	if stored < Format {
		hint = "Run pgshunt install with its URL, which upgrades it."
	}
	return sqlerr.New(pgerrcode.ObjectNotInPrerequisiteState,
		fmt.Sprintf("the shunt schema in %s has format %d, and this pgshunt needs format %d", name, stored, Format), hint)
}

// ErrNotInstalled says that the database with this name lacks the shunt schema.
func ErrNotInstalled(name string) error {
	return sqlerr.New(pgerrcode.InvalidSchemaName,
		fmt.Sprintf("the shunt schema is not installed in %s", name), "Run pgshunt install with its URL.")
}
