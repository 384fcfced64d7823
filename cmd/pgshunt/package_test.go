package main

import (
	"slices"
	"strings"
	"testing"
)

func TestVersion(t *testing.T) {
	t.Setenv("PGSHUNT_VERSION", "v1.2.3") // images and charts set it for their own ends
	if out := pgshunt(t.Context(), t, 0, "", "--version"); out != versionLine()+"\n" {
		t.Errorf("got %q", out)
	}
	contains(t, pgshunt(t.Context(), t, 0, "", "completion", "bash"), "complete -C pgshunt")
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"pgshunt se":                        "serve",
		"pgshunt serve --tls":               "--tls-cert --tls-key",
		"pgshunt serve --hba package_":      "package_test.go",
		"pgshunt serve --log-level w":       "warn",
		"pgshunt explain-routing --format ": "dot json text",
		"pgshunt completion ":               "bash fish zsh",
	} {
		t.Setenv("COMP_LINE", line)
		got := strings.Fields(pgshunt(t.Context(), t, 0, ""))
		if slices.Sort(got); strings.Join(got, " ") != want {
			t.Errorf("%q completes to %q, want %s", line, got, want)
		}
	}
}
