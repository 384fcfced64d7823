package progress_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/reshape/progress"
)

func TestSummary(t *testing.T) {
	for rows, want := range map[int64]string{1: "copied 1 row from home to t1, t2 in", 1200: "copied 1,200 rows from home to t1, t2 in"} {
		var notices []string
		m := progress.New(func(notice *pgconn.PgError) { notices = append(notices, notice.Message) }, true)
		m.AddRoute("public.a", "home", []string{"t2", "t1"})
		m.AddRoute("public.b", "home", []string{"t1"})
		m.Start(false, false)
		m.StartCopy(0)
		m.Counter().Add(rows)
		m.Enter(progress.Tidying)
		m.Summarize(0)
		if len(notices) != 1 || !strings.HasPrefix(notices[0], want) {
			t.Errorf("got %q, want %q", notices, want)
		}
	}
}
