// Package explain shows where a statement runs and why: as a tree, as JSON and as a Graphviz graph.
package explain

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Report is a plan with the choices of one execution made.
type Report struct {
	// Targets holds, sorted, the databases whose tables are read or written.
	Targets []string `json:"targets"`
	// Tables holds each occurrence of a table, in the order of the text.
	Tables []Table `json:"tables"`
	Plan   *Node   `json:"plan"`
	// Traffic is set if the statement was run.
	Traffic []Traffic `json:"traffic,omitempty"`
}

// A Table is one occurrence of a table.
type Table struct {
	Name    string   `json:"name"`
	Targets []string `json:"targets"`
	Reason  string   `json:"reason"`
}

// A Node is one step of a plan. It reads the rows of its inputs.
type Node struct {
	// Kind is relay, append, merge, finish, write, gather, ship or call.
	Kind      string   `json:"kind"`
	Databases []string `json:"databases"`
	Detail    string   `json:"detail,omitempty"`
	Reason    string   `json:"reason,omitempty"`
	SQL       string   `json:"sql"`
	// Plans holds what each database's own EXPLAIN says.
	Plans  []Plan  `json:"plans,omitempty"`
	Inputs []*Node `json:"inputs,omitempty"`
}

// A Plan is a database's own plan for a node's SQL.
type Plan struct {
	Database string   `json:"database"`
	Lines    []string `json:"lines"`
}

// Traffic is what one database sent for a statement.
type Traffic struct {
	Database     string  `json:"database"`
	Rows         int64   `json:"rows"`
	Bytes        int64   `json:"bytes"`
	Milliseconds float64 `json:"milliseconds"`
}

// Add counts one more request.
func (t *Traffic) Add(rows, bytes int64, elapsed time.Duration) {
	t.Rows, t.Bytes, t.Milliseconds = t.Rows+rows, t.Bytes+bytes, t.Milliseconds+float64(elapsed.Microseconds())/1000
}

// Format returns r as text, json or dot.
func (r *Report) Format(format string) string {
	switch format {
	case "json":
		var out strings.Builder
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(r) // these types cannot fail
		return strings.TrimSuffix(out.String(), "\n")
	case "dot":
		return r.dot()
	}
	return r.text()
}

func (n *Node) title() string {
	where := strings.Join(n.Databases, ", ")
	title := map[string]string{
		"relay": "Relay to", "append": "Append from", "merge": "Merge from", "finish": "Finish at", "write": "Write on",
		"gather": "Gather from", "ship": "Ship from", "call": "Call on",
	}[n.Kind] + " " + where
	return strings.TrimSpace(strings.TrimSpace(title) + " " + n.Detail)
}

func (r *Report) text() string {
	var lines []string
	var write func(n *Node, indent string)
	write = func(n *Node, indent string) {
		line := indent + n.title()
		if n.Reason != "" {
			line += ": " + n.Reason
		}
		lines = append(lines, line)
		for sql := range strings.Lines(n.SQL) {
			lines = append(lines, indent+"    "+strings.TrimRight(sql, "\r\n"))
		}
		for _, plan := range n.Plans {
			lines = append(lines, indent+"    On "+plan.Database+":")
			for _, own := range plan.Lines {
				lines = append(lines, indent+"      "+own)
			}
		}
		for _, input := range n.Inputs {
			write(input, indent+"  ")
		}
	}
	write(r.Plan, "")
	for _, t := range r.Tables {
		lines = append(lines, fmt.Sprintf("Table %s on %s: %s", t.Name, strings.Join(t.Targets, ", "), t.Reason))
	}
	for _, t := range r.Traffic {
		lines = append(lines, fmt.Sprintf("From %s: %d rows, %d bytes, %.3f ms", t.Database, t.Rows, t.Bytes, t.Milliseconds))
	}
	return strings.Join(lines, "\n")
}

func (r *Report) dot() string {
	lines := []string{"digraph routing {", "  rankdir=BT;", `  node [shape=box, fontname="monospace", fontsize=10];`}
	nodes := 0
	var write func(n *Node) string
	write = func(n *Node) string {
		nodes++
		id := "n" + strconv.Itoa(nodes)
		lines = append(lines, fmt.Sprintf("  %s [label=%s];", id, label(n.title(), n.Reason, " ", n.SQL)))
		for _, input := range n.Inputs {
			from := write(input)
			lines = append(lines, fmt.Sprintf("  %s -> %s;", from, id))
		}
		if n.Inputs == nil || n.Kind != "finish" {
			for _, db := range n.Databases {
				lines = append(lines, fmt.Sprintf("  %s -> %s [style=dashed];", label("db", db), id))
			}
		}
		return id
	}
	write(r.Plan)
	for _, db := range r.Targets {
		paragraphs := []string{db}
		for _, t := range r.Tables {
			if slices.Contains(t.Targets, db) {
				paragraphs = append(paragraphs, t.Name+": "+t.Reason)
			}
		}
		lines = append(lines, fmt.Sprintf("  %s [shape=cylinder, label=%s];", label("db", db), label(paragraphs...)))
	}
	return strings.Join(append(lines, "}"), "\n")
}

// label quotes paragraphs for Graphviz, wrapped and aligned to the left.
func label(paragraphs ...string) string {
	const width = 64
	var out strings.Builder
	for _, paragraph := range paragraphs {
		column := 0
		for word := range strings.FieldsSeq(paragraph) {
			if column > 0 && column+len(word) >= width {
				out.WriteString(`\l`)
				column = 0
			}
			out.WriteString(strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;").Replace(word) + " ")
			column += len(word) + 1
		}
		if paragraph != "" {
			out.WriteString(`\l`)
		}
	}
	return `"` + out.String() + `"`
}
