package main

import (
	"html/template"
	"io"
	"slices"
)

var chartTemplate = template.Must(template.New("chart").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{{.Height}}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="10" y="22" font-weight="bold">The router's speed as a multiple of a peer's: the median, its spread, and the goal (black mark)</text>
{{range .Bars}}<g transform="translate(300 {{.Top}})">
<text x="-10" y="14" text-anchor="end">{{.Label}}</text>
<rect width="{{.Median}}" height="18" fill="{{if .Met}}#4c9f70{{else}}#d98e48{{end}}"/>
<path d="M{{.Least}} 9H{{.Most}}" stroke="#555"/><path d="M{{.Goal}} -2v22" stroke="black" stroke-width="2"/>
<text x="475" y="14">{{.Figure}}</text>
</g>
{{end}}</svg>
`))

type bar struct {
	Label, Figure                  string
	Top, Median, Least, Most, Goal int
	Met                            bool
}

// chart draws the verdicts as SVG. A time is drawn as its inverse, so that a longer bar is always better.
func chart(out io.Writer, verdicts []verdict) error {
	const width, first, pitch = 460, 40, 28
	speeds := func(v verdict) []float64 {
		if v.atMost {
			return []float64{1 / v.median, 1 / v.most, 1 / v.least, 1 / v.ratio}
		}
		return []float64{v.median, v.least, v.most, v.ratio}
	}
	var longest float64
	for _, v := range verdicts {
		longest = max(longest, slices.Max(speeds(v)))
	}
	var bars []bar
	for i, v := range verdicts {
		s := speeds(v)
		x := func(i int) int { return int(s[i] / longest * width) }
		bars = append(bars, bar{v.scenario + ", to " + v.peer, figure(s[0]), first + i*pitch, x(0), x(1), x(2), x(3), v.met()})
	}
	return chartTemplate.Execute(out, struct {
		Height int
		Bars   []bar
	}{first + len(bars)*pitch, bars})
}
