package quote

import "testing"

func TestQuoting(t *testing.T) {
	for _, test := range []struct{ got, want string }{
		{Ident("Orders"), `"Orders"`},
		{Ident("a.b", `c"d`), `"a.b"."c""d"`},
		{Literal(""), `''`},
		{Literal("it's"), `'it''s'`},
		{Literal(`\'`), `E'\\'''`},
	} {
		if test.got != test.want {
			t.Errorf("got %s, want %s", test.got, test.want)
		}
	}
}
