package load

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/wire"
)

var skippedRows = regexp.MustCompile(`^(\d+) rows? (?:was|were) skipped due to data type incompatibility$`)

// passNotices gives the client what the databases said of the rows up to a line, or of all if that is zero.
func (l *load) passNotices(upTo int64) error {
	var summary *pgconn.PgError
	skipped := 0
	for i, in := range l.intakes {
		if i > 0 && l.Distribution == nil { // the other copies say the same
			break
		}
		frames := wire.NewReader(io.NewSectionReader(in.notices, 0, in.notices.Len()), 4<<10, math.MaxInt32)
		for frame, err := frames.Next(); !errors.Is(err, io.EOF); frame, err = frames.Next() {
			if err != nil {
				return err
			}
			if frame.Type() != wire.NoticeResponse {
				in.notify(frame)
				continue
			}
			notice := frame.Report()
			switch line, err := in.lines.Restate(notice, l.splitter.Line()); {
			case err != nil:
				return err
			case upTo > 0 && (line == 0 || line > upTo):
			case skippedRows.MatchString(notice.Message):
				count, _ := strconv.Atoi(skippedRows.FindStringSubmatch(notice.Message)[1]) // digits that PostgreSQL wrote
				summary, skipped = notice, skipped+count
			default:
				in.sendNotice(notice)
			}
		}
	}
	if skipped > 1 {
		summary.Message = fmt.Sprintf("%d rows were skipped due to data type incompatibility", skipped)
	}
	if summary != nil {
		l.intakes[0].sendNotice(summary)
	}
	return nil
}

func (in *intake) sendNotice(notice *pgconn.PgError) {
	var frame bytes.Buffer
	w := wire.NewWriter(&frame)
	w.Notice(notice)
	_ = w.Flush() // a buffer cannot fail
	in.notify(frame.Bytes())
}
