package main

import (
	"html/template"
	"io"
	"math"
)

var chartTemplate = template.Must(template.New("chart").Parse(`<svg xmlns="http://www.w3.org/2000/svg" width="880" height="{{.Height}}"
 font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" rx="10" fill="white"/>
<text x="16" y="26" font-weight="bold" font-size="15">The router's speed as a multiple of a peer's</text>
<g transform="translate(16 40)">
<rect width="14" height="12" fill="#6aa9e9"/><text x="20" y="11">faster than the peer</text>
<rect x="160" width="14" height="12" fill="#f0a860"/><text x="180" y="11">slower</text>
<path d="M245 6h24" stroke="#1f2328"/><text x="275" y="11">least to most of the rounds</text>
<path d="M460 1l5 5-5 5-5-5z"/><text x="472" y="11">goal</text>
</g>
<g transform="translate(260 0)">
{{range .Ticks}}<path d="M{{.X}} 88V{{$.Bottom}}" stroke="{{if eq .Multiple 1}}#57606a{{else}}#d8dee4{{end}}"/>
<text x="{{.X}}" y="82" text-anchor="middle">{{.Multiple}}×{{if eq .Multiple 1}} (the peer){{end}}</text>
{{end}}{{range .Bars}}<g transform="translate(0 {{.Top}})">
<text x="-10" y="14" text-anchor="end">{{.Label}}</text>
<rect width="{{.Median}}" height="18" fill="{{if .Faster}}#6aa9e9{{else}}#f0a860{{end}}"/>
<path d="M{{.Least}} 9H{{.Most}}" stroke="#1f2328"/><path d="M{{.Goal}} 4l5 5-5 5-5-5z"/>
<text x="495" y="14">{{.Figure}}{{if not .Met}}, goal missed{{end}}</text>
</g>
{{end}}</g>
</svg>
`))

type bar struct {
	Label, Figure                  string
	Top, Median, Least, Most, Goal int
	Faster, Met                    bool
}

type tick struct{ Multiple, X int }

// asSpeed inverts a verdict on a time, so that more is always better.
func (v verdict) asSpeed() verdict {
	if v.atMost {
		v.atMost, v.ratio, v.median = false, 1/v.ratio, 1/v.median
		v.least, v.most = 1/v.most, 1/v.least
	}
	return v
}

// chart draws the verdicts as SVG.
func chart(out io.Writer, verdicts []verdict) error {
	const width, first, pitch, margin, mostTicks = 480, 96, 26, 12, 5
	longest := 1.0
	for _, v := range verdicts {
		longest = max(longest, v.asSpeed().most, v.asSpeed().ratio)
	}
	x := func(speed float64) int { return int(math.Round(speed / longest * width)) }

	ticks := []tick{{0, 0}}
	for multiple := 1.0; multiple <= longest; multiple += math.Ceil(longest / mostTicks) {
		ticks = append(ticks, tick{int(multiple), x(multiple)})
	}
	var bars []bar
	for i, v := range verdicts {
		speed := v.asSpeed()
		bars = append(bars, bar{
			Label: v.scenario + ", to " + v.peer, Figure: figure(speed.median), Top: first + i*pitch,
			Median: x(speed.median), Least: x(speed.least), Most: x(speed.most), Goal: x(speed.ratio),
			Faster: speed.median >= 1, Met: v.met(),
		})
	}
	bottom := first + len(bars)*pitch
	return chartTemplate.Execute(out, struct {
		Height, Bottom int
		Ticks          []tick
		Bars           []bar
	}{bottom + margin, bottom, ticks, bars})
}
