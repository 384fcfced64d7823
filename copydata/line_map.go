package copydata

import (
	"bufio"
	"encoding/binary"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgshunt/pgshunt/spool"
)

// maxShown is how many bytes of a line PostgreSQL shows in an error.
const maxShown = 100

// A LineMap remembers which lines of a file one server was sent, so that its errors can give the file's line numbers.
//
// It takes about a byte for each row: a varint of how far the file's line number has moved, shifted left by one.
// If the low bit is set, there follow how far the server's own number has moved, and the row's length as written.
type LineMap struct {
	format  *Format
	context *regexp.Regexp
	added   int

	entries *spool.Spool
	pending []byte
	last    entry

	// Reports mostly come in the order of their lines, so reading goes on from the last one found.
	reader      *bufio.Reader
	before, now entry
}

type entry struct {
	file, own int64
	written   int
}

// NewLineMap returns a line map for a COPY into a table, to whose rows so many fields are added. It writes to entries.
func NewLineMap(f *Format, table string, added int, entries *spool.Spool) *LineMap {
	// Only these parts of the context are the same in all of PostgreSQL's languages.
	context := regexp.MustCompile(`(?m)^COPY ` + regexp.QuoteMeta(table) + `[^\d\n]+(\d+)`)
	return &LineMap{format: f, context: context, added: added, entries: entries}
}

// Add records that the server is sent a row.
func (l *LineMap) Add(row *Row) error {
	if row.Role == Faulty {
		return nil
	}
	lines, step := l.format.lines(row, l.last.own == 0), uint64(row.Line-l.last.file)<<1
	l.last.file, l.last.own = row.Line, l.last.own+lines
	if lines == 1 && row.written == 0 {
		l.pending = binary.AppendUvarint(l.pending, step)
	} else {
		l.pending = append(binary.AppendUvarint(binary.AppendUvarint(l.pending, step|1), uint64(lines)), byte(row.written))
	}
	const batch = 4 << 10
	if len(l.pending) < batch {
		return nil
	}
	return l.flush()
}

func (l *LineMap) flush() error {
	_, err := l.entries.Write(l.pending)
	l.pending = l.pending[:0]
	return err
}

// find returns the entry for one of the server's lines. Those beyond its rows follow the file's last line.
func (l *LineMap) find(own, lastLine int64) (entry, error) {
	if own > l.last.own {
		return entry{file: lastLine + own - l.last.own}, nil
	}
	if l.reader == nil || own <= l.before.own {
		if err := l.flush(); err != nil {
			return entry{}, err
		}
		l.reader, l.before, l.now = bufio.NewReader(io.NewSectionReader(l.entries, 0, l.entries.Len())), entry{}, entry{}
	}
	for l.now.own < own {
		step, err := binary.ReadUvarint(l.reader)
		lines, written := uint64(1), byte(0)
		if step&1 != 0 && err == nil {
			if lines, err = binary.ReadUvarint(l.reader); err == nil {
				written, err = l.reader.ReadByte()
			}
		}
		if err != nil {
			return entry{}, err
		}
		l.before, l.now = l.now, entry{l.now.file + int64(step>>1), l.now.own + int64(lines), int(written)}
	}
	return entry{file: l.now.file - (l.now.own - own), written: l.now.written}, nil
}

var (
	skippedRow  = regexp.MustCompile(`^skipping row due to data type incompatibility at line (\d+)`)
	fieldCounts = regexp.MustCompile(`^(wrong number of fields in header line: got|row field count is) (-?\d+), expected (\d+)$`)
)

// Restate changes an error or a notice of the server's to fit the file, of which lastLine lines were read.
// It returns the line that the report is about, or zero. No row may be added afterwards.
func (l *LineMap) Restate(report *pgconn.PgError, lastLine int64) (line int64, err error) {
	text, pattern := &report.Where, l.context
	if skippedRow.MatchString(report.Message) {
		text, pattern = &report.Message, skippedRow
	}
	at := pattern.FindStringSubmatchIndex(*text)
	if at == nil {
		return 0, nil
	}
	own, _ := strconv.ParseInt((*text)[at[2]:at[3]], 10, 64) // digits that PostgreSQL wrote
	found, err := l.find(own, lastLine)
	if err != nil {
		return 0, err
	}
	*text = (*text)[:at[2]] + strconv.FormatInt(found.file, 10) + l.withoutAdded((*text)[at[3]:], found.written-1)
	if counts := fieldCounts.FindStringSubmatch(report.Message); counts != nil {
		got, _ := strconv.Atoi(counts[2])
		expected, _ := strconv.Atoi(counts[3])
		if found.written > 0 || l.format.Kind == Binary {
			got -= l.added
		}
		report.Message = counts[1] + " " + strconv.Itoa(got) + ", expected " + strconv.Itoa(expected-l.added)
	}
	return found.file, nil
}

// withoutAdded cuts the line that the end of a context shows to its length as written.
func (l *LineMap) withoutAdded(context string, length int) string {
	const opening = `: "`
	end := len(opening) + length
	if length < 0 || !strings.HasPrefix(context, opening) || end >= len(context) ||
		context[end] != l.format.Delimiter && context[end:] != `..."` {
		return context
	}
	return context[:end] + `"`
}
