package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/pgshunt/pgshunt/fixtures"
)

const tenantCount = 1000

// tenants has a schema for each, and each schema is mapped to one of the targets.
var tenants = &dataset{
	schemas: forTenants("tenant%d"),
	load: func(ctx context.Context, url string) error {
		return fixtures.Exec(ctx, url, forTenants(`
			CREATE SCHEMA tenant%[1]d;
			CREATE TABLE tenant%[1]d.accounts (id integer PRIMARY KEY, balance bigint NOT NULL);
			CREATE TABLE tenant%[1]d.entries (account integer, amount integer);
			INSERT INTO tenant%[1]d.accounts SELECT generate_series(1, 200), 0`)...)
	},
	layout: strings.Join(forTenants("CALL shunt.add_mapping('tenant%[1]d', '*', 't' || 1 + %[1]d %% 2)"), ";"),
}

func forTenants(format string) []string {
	texts := make([]string, tenantCount)
	for i := range texts {
		texts[i] = fmt.Sprintf(format, i+1)
	}
	return texts
}

// tenantScript returns a transaction that reaches its tenant's tables by a prefix, after a first statement.
func tenantScript(first, prefix string) string {
	return fmt.Sprintf(`\set t random(1, %d)
		\set id random(1, 200)
		\set amount random(-99, 99)
		BEGIN;
		%s
		SELECT balance FROM %[3]saccounts WHERE id = :id;
		UPDATE %[3]saccounts SET balance = balance + :amount WHERE id = :id;
		INSERT INTO %[3]sentries VALUES (:id, :amount);
		COMMIT;`, tenantCount, first, prefix)
}
