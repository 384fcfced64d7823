package main

import (
	"fmt"

	"github.com/alecthomas/kong"
	"github.com/posener/complete"
	"github.com/willabides/kongplete"
)

// completionHooks make a shell ask the program itself, with the line so far in COMP_LINE, so they never go out of date.
var completionHooks = map[string]string{
	"bash": "complete -C pgshunt pgshunt",
	"zsh":  "autoload -U +X bashcompinit && bashcompinit\ncomplete -C pgshunt pgshunt",
	"fish": "complete -f -c pgshunt -a '(env COMP_LINE=(commandline -cp) pgshunt)'",
}

type completion struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completion) Run(env *environment) error {
	_, err := fmt.Fprintln(env.stdout, completionHooks[c.Shell])
	return err
}

// completes answers a shell that asks for completions, and reports whether one did.
func completes(parser *kong.Kong) (asked bool) {
	kongplete.Complete(parser, kongplete.WithExitFunc(func(int) { asked = true }),
		kongplete.WithPredictor("file", complete.PredictFiles("*")),
		kongplete.WithPredictor("level", complete.PredictSet("debug", "info", "warn", "error")))
	return asked
}
