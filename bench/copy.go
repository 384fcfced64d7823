package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"
)

const (
	loadRate metric = "rows/s"

	importCount = 1_000_000
)

// importText is made beforehand, so that the client takes little CPU from what is being measured.
var importText = sync.OnceValue(func() []byte {
	var text []byte
	start := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	for id := range importCount {
		ts := start.Add(time.Duration(id) * time.Second)
		text = fmt.Appendf(text, "%d\t%s\t%d\t%032x\n", id, ts.Format(time.RFC3339), id%1000, id)
	}
	return text
})

// copyIn is a workload of one COPY into the emptied table imports.
func copyIn(ctx context.Context, e *endpoint, _ int) (sample, error) {
	conn, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := conn.Exec(ctx, "TRUNCATE imports").Close(); err != nil {
		return nil, err
	}
	text := bytes.NewReader(importText())
	start := time.Now()
	if _, err := conn.CopyFrom(ctx, text, "COPY imports FROM STDIN"); err != nil {
		return nil, err
	}
	took := time.Since(start)

	count := conn.ExecParams(ctx, "SELECT count(*) FROM imports", nil, nil, nil, nil).Read()
	if count.Err != nil {
		return nil, count.Err
	}
	if stored := string(count.Rows[0][0]); stored != strconv.Itoa(importCount) {
		return nil, fmt.Errorf("%w: %s rows were stored, want %d", errWrong, stored, importCount)
	}
	return e.withPeakMemory(sample{loadRate: importCount / took.Seconds()})
}
