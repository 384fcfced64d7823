package explain

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

var report = &Report{
	Targets: []string{"t1"},
	Tables:  []Table{{Name: "public.orders", Targets: []string{"t1"}, Reason: "its only mapping"}},
	Plan: &Node{Kind: "finish", Databases: []string{"home"}, Reason: "it must", SQL: "SELECT 1", Inputs: []*Node{
		{Kind: "gather", Databases: []string{"t1"}, SQL: "SELECT \"a\" < '\\'\nFROM orders"},
	}},
}

func TestText(t *testing.T) {
	const want = `Finish at home: it must
    SELECT 1
  Gather from t1
      SELECT "a" < '\'
      FROM orders
Table public.orders on t1: its only mapping`
	if got := report.Format("text"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestJSONReadsBack(t *testing.T) {
	var got *Report
	if err := json.Unmarshal([]byte(report.Format("json")), &got); err != nil || !reflect.DeepEqual(got, report) {
		t.Errorf("got %+v and %v", got, err)
	}
}

func TestDotKeepsSQLInsideItsLabel(t *testing.T) {
	got := report.Format("dot")
	for _, want := range []string{`SELECT \"a\" < '\\' FROM orders`, "n2 -> n1;"} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is not in\n%s", want, got)
		}
	}
}
