package scroll_test

import (
	"strconv"
	"strings"
	"testing"

	pg "github.com/pganalyze/pg_query_go/v6"

	"github.com/pgshunt/pgshunt/executor/scroll"
	"github.com/pgshunt/pgshunt/spool"
	"github.com/pgshunt/pgshunt/sqlerr"
	"github.com/pgshunt/pgshunt/wire"
)

// letters gives a row for each of its bytes.
type letters string

func (l *letters) Next() (wire.Frame, error) {
	if *l == "" {
		return nil, nil
	}
	row := wire.AppendRow(nil, []byte((*l)[:1]))
	*l = (*l)[1:]
	return row, nil
}

func (*letters) ReadAhead(int64) error { return nil }
func (*letters) Close()                {}

var directions = map[string]pg.FetchDirection{
	"forward": pg.FetchDirection_FETCH_FORWARD, "backward": pg.FetchDirection_FETCH_BACKWARD,
	"absolute": pg.FetchDirection_FETCH_ABSOLUTE, "relative": pg.FetchDirection_FETCH_RELATIVE,
}

// fetch runs a motion such as "forward 2", and returns its rows, or else its SQLSTATE.
func fetch(c *scroll.Cursor, motion string) (rows string) {
	direction, count, _ := strings.Cut(motion, " ")
	n, _ := strconv.ParseInt(count, 10, 64)
	f, err := c.Start(scroll.Motion{Direction: directions[direction], Count: n})
	for err == nil {
		var row wire.Frame
		if row, err = f.Next(); row == nil && err == nil {
			return rows
		} else if err == nil {
			rows += string(row.Values(nil)[0])
		}
	}
	return sqlerr.From(err).Code
}

// The end-to-end tests compare random motions with PostgreSQL's. These cover what depends on the router's limit.
func TestMotions(t *testing.T) {
	const rowSize = 12
	for _, c := range []struct {
		name          string
		scrolls       bool
		maxBytes      int64
		motions, want string
	}{
		{"back and forth", true, 1 << 10, "forward 3, backward 5, absolute -2, relative 0, forward 9, backward 1", "abc, ba, e, e, f, f"},
		{"only forward", false, 1 << 10, "forward 2, relative 2, backward 1", "ab, d, 55000"},
		{"past the limit it still goes forward", true, 2 * rowSize, "forward 5, forward 1, backward 1", "abcde, f, 54000"},
		{"skipped rows need not be kept", true, 2 * rowSize, "absolute 5, forward 1", "e, f"},
		{"counting from the end needs all", true, 2 * rowSize, "absolute -1", "54000"},
	} {
		cursor := scroll.New(new(letters("abcdef")), c.scrolls, spool.NewBudget(1<<20), c.maxBytes)
		var got []string
		for motion := range strings.SplitSeq(c.motions, ", ") {
			got = append(got, fetch(cursor, motion))
		}
		cursor.Close()
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
