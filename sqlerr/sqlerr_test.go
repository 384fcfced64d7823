package sqlerr

import (
	"errors"
	"fmt"
	"testing"
)

func TestFrom(t *testing.T) {
	refusal := Unsupported("cause", "way out")
	if got := From(fmt.Errorf("wrapped: %w", refusal)); got != refusal {
		t.Errorf("a wrapped SQL error gave %v", got)
	}
	if got := From(errors.New("plain")); got.Code != "XX000" || got.Message != "plain" {
		t.Errorf("a plain error gave %v", got)
	}
}

func TestFatalLeavesASharedErrorAlone(t *testing.T) {
	shared := Unsupported("cause", "way out")
	if fatal := Fatal(shared); fatal.Severity != "FATAL" || fatal.Code != shared.Code || shared.Severity != "ERROR" {
		t.Errorf("got %v from %v", fatal, shared)
	}
}
