package plproxy

import (
	"regexp"
	"strings"
)

// refusal is all that PL/pgSQL sees of a guarded body.
const refusal = "BEGIN PERFORM shunt_plproxy.refuse(); END"

var guarded = regexp.MustCompile(`(?s)^(?:/\* )+\*/(.*)\n--(?: \*/)+ ` + regexp.QuoteMeta(refusal) + `$`)

// Guard returns a body as home stores it.
//
// Home's handler for the language is PL/pgSQL's, whose comments nest. PL/Proxy's do not, so one text can serve both:
// to PL/Proxy it is the body between two comments, and to PL/pgSQL one comment and a block that refuses the call.
func Guard(body string) string {
	body = unguard(body)
	depth, lowest := 0, 0
	for i := 0; i+1 < len(body); i++ {
		switch body[i : i+2] {
		case "/*":
			depth, i = depth+1, i+1
		case "*/":
			depth, lowest, i = depth-1, min(lowest, depth-1), i+1
		}
	}
	return strings.Repeat("/* ", 2-lowest) + "*/" + body + "\n--" + strings.Repeat(" */", 1-lowest+depth) + " " + refusal
}

func unguard(stored string) string {
	if match := guarded.FindStringSubmatch(stored); match != nil {
		return match[1]
	}
	return stored
}
