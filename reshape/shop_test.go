package reshape_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/shop"
	"github.com/pgshunt/pgshunt/mapping"
	"github.com/pgshunt/pgshunt/quote"
)

func TestShop(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3, shop.Schemas...)
	pgtest.Exec(t, r.home, shop.Schema)
	pgtest.Exec(t, r.home, shop.Data)
	rows := map[string][]string{}
	for _, table := range pgtest.Rows(t, r.home, "SELECT schemaname || '.' || tablename FROM pg_tables WHERE shunt.is_user_schema(schemaname)") {
		rows[table] = slices.Sorted(slices.Values(pgtest.Rows(t, r.home, "TABLE "+table)))
	}
	layout := strings.NewReplacer("BEGIN;", "", "COMMIT;", "").Replace(shop.Layout)

	for _, attempt := range []string{"first", "repeated"} {
		r.apply(layout)
		if r.warnings != nil {
			t.Errorf("the %s layout gave warnings: %q", attempt, r.warnings)
		}
		for table, want := range rows {
			schema, object, _ := strings.Cut(table, ".")
			r.checkTable(mapping.Name{Schema: schema, Object: object}, want)
		}
	}

	s := r.watcher.Snapshot()
	if s.Relations[public("orders")].Distribution != s.Relations[public("customers")].Distribution {
		t.Error("co-located tables do not share their distribution")
	}
	if got := s.Relations[mapping.Name{Schema: "billing", Object: "invoices_id_seq"}]; got == nil || got.Copies != mapping.SetOf(1) {
		t.Errorf("billing's sequence: %+v", got)
	}
	pgtest.Want(t, r.on[1], "SELECT nextval('billing.invoices_id_seq'), nextval('billing.payments_id_seq')", "100001|100001")
	pgtest.Want(t, r.home, "SELECT nextval('customers_id_seq'), nextval('products_id_seq')", "6000000001|100001")
	pgtest.Fails(t, r.home, "SELECT nextval('billing.invoices_id_seq')", "2200H")
	pgtest.Fails(t, r.on[2], "SELECT nextval('customers_id_seq')", "2200H")

	for object, want := range map[string]mapping.Set{"with_vat": mapping.SetOf(1, 2, 3), "size_band": {}, "order_status": mapping.SetOf(1, 2, 3)} {
		identity := pgtest.Rows(t, r.home, "SELECT identity FROM shunt.objects WHERE identity LIKE '%public."+object+"%' ORDER BY 1")[0]
		if got := s.Objects[identity]; got != want {
			t.Errorf("%s is on %v", identity, got)
		}
	}
}

// checkTable requires a table's rows to be where the snapshot says, and its twin to be guarded.
func (r *rig) checkTable(name mapping.Name, want []string) {
	r.Helper()
	table := quote.Ident(name.Schema, name.Object)
	placed := r.watcher.Snapshot().Relations[name]
	if placed == nil {
		if name != public("notes") {
			r.Errorf("%s is not placed", name)
		}
		return
	}
	r.guarded("TABLE " + table)
	pgtest.Want(r, r.home, "SELECT shunt.signature("+quote.Literal(table)+")", placed.Signature)
	parts := "SELECT definition FROM shunt.parts(" + quote.Literal(table) + ") ORDER BY 1"

	var all []string
	for db := range placed.Targets().All() {
		pgtest.Want(r, r.on[db], parts, pgtest.Rows(r, r.home, parts)...)
		got := pgtest.Rows(r, r.on[db], "TABLE "+table)
		if all = append(all, got...); placed.Distribution == nil {
			all = got
		}
		if slices.Sort(all); placed.Distribution == nil && !slices.Equal(all, want) {
			r.Errorf("%s on t%d has %d rows, want %d", name, db, len(all), len(want))
		}
		if placed.Key == "" {
			continue
		}
		keys := pgtest.Rows(r, r.on[db], fmt.Sprintf("SELECT array_agg(DISTINCT %s::text) FROM %s", placed.Key, table))[0]
		pgtest.Want(r, r.home, fmt.Sprintf(`
			SELECT DISTINCT p.target FROM unnest(%s::text[]) k
			JOIN shunt.partitions p ON p.object_name = '%s' AND p.partition = (SELECT shunt.partition_of('%s', k))`,
			quote.Literal(keys), name.Object, table), fmt.Sprintf("t%d", db))
	}
	if !slices.Equal(all, want) {
		r.Errorf("%s has %d rows, want %d", name, len(all), len(want))
	}
}
