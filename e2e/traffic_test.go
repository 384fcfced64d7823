package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"

	"github.com/pgshunt/pgshunt/fixtures/pgtest"
	"github.com/pgshunt/pgshunt/fixtures/routertest"
	"github.com/pgshunt/pgshunt/server"
)

// TestRowsLeavingTheTargets gives, for each rule, the most rows that any one target may send.
func TestRowsLeavingTheTargets(t *testing.T) {
	t.Parallel()
	conn, reference := placeWarehouse(t, server.Config{}).Connect(t), pgtest.Connect(t, routertest.Reference(t, warehouse))
	for _, test := range []struct {
		rule, sql string
		most      int64
	}{
		{"pruning", "SELECT name FROM big WHERE id = 7", 1},
		{"merge", "SELECT id FROM big ORDER BY id LIMIT 10 OFFSET 100", 110},
		{"merge by a collation", "SELECT id FROM big ORDER BY name LIMIT 10 OFFSET 100", 110},
		{"merge by an enum and an array", "SELECT id FROM big ORDER BY grade, ARRAY[kind, id] LIMIT 10 OFFSET 100", 110},
		{"top rows for a function at home", "SELECT unlabelled(amount) FROM big ORDER BY name LIMIT 10", 10},
		{"top rows in a subquery", "SELECT sum(amount) FROM (SELECT amount FROM big ORDER BY name LIMIT 10) s", 10},
		{"top rows in each branch", "SELECT id, 'a' FROM big UNION ALL SELECT id, 'b' FROM apart ORDER BY 1 DESC, 2 LIMIT 10", 20},
		{"distinct branches", "SELECT kind FROM big EXCEPT SELECT n % 3 FROM beside", 13},
		{"two stages", "SELECT count(*), sum(amount), avg(amount), min(name), stddev(id), bit_or(id), bool_and(id > 0) FROM big", 1},
		{"groups", "SELECT kind % 5, avg(amount) FILTER (WHERE id > 9) FROM big GROUP BY kind % 5 HAVING count(*) > 1", 5},
		{"grouping sets", "SELECT kind, grade, count(*) FROM big GROUP BY CUBE (kind, grade)", 10},
		{"distinct aggregate", "SELECT count(DISTINCT kind), array_agg(DISTINCT kind) FROM big", 10},
		{"distinct keys", "SELECT count(DISTINCT big_id) FROM beside", 1},
		{"groups below a join", "SELECT label, count(id), avg(amount), max(label) FROM kinds LEFT JOIN big ON big.kind = kinds.kind AND name > '1' GROUP BY 1", 22},
		{"distinct", "SELECT DISTINCT grade FROM big", 2},
		{"distinct on", "SELECT DISTINCT ON (kind) kind, name FROM big ORDER BY kind, name", 10},
		{"first groups", "SELECT amount, count(*) FROM big GROUP BY 1 ORDER BY 1 DESC LIMIT 5", 5},
		{"grouped by the key", "SELECT big_id, array_agg(n ORDER BY n) FROM beside GROUP BY 1 HAVING sum(n) < 3010", 4},
		{"window by the key", "SELECT count(*) FROM (SELECT rank() OVER (PARTITION BY big_id ORDER BY n) FROM beside) s WHERE rank = 2", 1},
		{"co-located join", "SELECT count(*) FROM big JOIN beside ON big_id = id JOIN kinds USING (kind)", 1},
		{"outer joins", "SELECT count(*), count(id), count(n) FROM big FULL JOIN beside ON big_id = id LEFT JOIN kinds USING (kind)", 1},
		{"semi and anti joins", "SELECT count(*) FROM big WHERE id IN (SELECT big_id FROM beside) AND NOT EXISTS (SELECT FROM beside WHERE big_id = id AND n < 9)", 1},
		{"lateral join", "SELECT sum(n) FROM big, LATERAL (SELECT n FROM beside WHERE big_id = id ORDER BY n LIMIT 1) s", 1},
		{"subquery on a copy", "SELECT (SELECT label FROM kinds k WHERE k.kind = big.kind) FROM big WHERE amount = 7", 6},
		{"CTE", "WITH cheap AS (SELECT * FROM big WHERE amount < 500) SELECT grade, count(*) FROM cheap GROUP BY 1", 2},
		{"shipped table", "SELECT name FROM big JOIN few ON big_id = id", 20},
		{"shipped table of home", "SELECT name FROM big JOIN local ON big_id = id", 10},
		{"shipped rows of a distributed table", "SELECT name FROM big JOIN apart ON big_id = big.id WHERE apart.id IN (1, 2, 3)", 6},
		{"shipped subquery", "SELECT count(*) FROM big WHERE amount > (SELECT avg(big_id) / 10 FROM apart)", 2},
		{"shipped CTE", "WITH top AS (SELECT max(amount) FROM big) SELECT id, (TABLE top) FROM big WHERE amount = (TABLE top)", 7},
		{"shipped keys", "SELECT l.big_id, a.id FROM local l LEFT JOIN apart a USING (big_id)", 10},
		{"shipped keys for a subquery", "SELECT (SELECT sum(id) FROM apart a WHERE a.big_id = few.big_id) FROM few", 20},
		{"existence", "SELECT EXISTS (SELECT FROM big)", 1},
		{"filters through a view", "SELECT apart_id FROM joined WHERE id BETWEEN 1 AND 9", 18},
		{"a safe function", "SELECT id FROM big WHERE safe(amount)", 30},
		{"filters beside a restricted one", "SELECT id FROM big WHERE restricted(amount) AND id < 100", 99},
	} {
		t.Run(test.rule, func(t *testing.T) {
			pgtest.SameRows(t, pgtest.Rows(t, conn, test.sql), pgtest.Rows(t, reference, test.sql))
			report := routing(t, conn, ", ANALYZE", test.sql)
			for _, sent := range report.Traffic {
				if sent.Database != "home" && sent.Rows > test.most {
					t.Errorf("%s sent %d rows, more than %d:\n%s", sent.Database, sent.Rows, test.most, report.Format("text"))
				}
			}
			if len(report.Traffic) == 0 {
				t.Error("no traffic was reported")
			}
		})
	}

	for _, sent := range routing(t, conn, ", ANALYZE", "SELECT count(DISTINCT apart_id + kind) FROM joined").Traffic {
		if sent.Bytes > 80*sent.Rows {
			t.Errorf("%s sent %d bytes in %d rows, so a column that nothing reads was gathered", sent.Database, sent.Bytes, sent.Rows)
		}
	}
	for function, label := range map[string]string{"restricted": "IMMUTABLE PARALLEL RESTRICTED", "unlabelled": "VOLATILE PARALLEL UNSAFE"} {
		want := fmt.Sprintf("%s() is %s; IMMUTABLE PARALLEL SAFE would free it", function, label)
		if got := routing(t, conn, "", "SELECT id FROM big WHERE "+function+"(amount)").Plan.Reason; got != want {
			t.Errorf("the reason is %q, want %q", got, want)
		}
	}
}

func TestGatheredRowsSpillAndAreBounded(t *testing.T) {
	t.Parallel()
	conn := placeWarehouse(t, server.Config{GatherMemory: 1, MaxGathered: 1 << 20}).Connect(t)
	pgtest.Want(t, conn, "SELECT length(string_agg(name, '')) FROM big", fmt.Sprint(6000*32))
	pgtest.Refused(t, conn, "SELECT length(string_agg(padding, '')) FROM big", pgerrcode.ProgramLimitExceeded, "public.big", "an aggregate spans targets")
	pgtest.Want(t, conn, "SELECT count(*) FROM big", "6000")

	pgtest.Exec(t, conn, "BEGIN; DECLARE c CURSOR FOR SELECT id, padding FROM big ORDER BY id; MOVE 5999 IN c")
	pgtest.Want(t, conn, "FETCH c", "6000|"+strings.Repeat("x", 200))
	pgtest.Refused(t, conn, "FETCH FIRST FROM c", pgerrcode.ProgramLimitExceeded, "cursor")
}
