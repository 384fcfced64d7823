// Pgbin prints the directory of the PostgreSQL that the tests, the demo and the benchmark use.
// It fails if there is none.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/pgshunt/pgshunt/fixtures"
)

func main() {
	plproxy := flag.Bool("plproxy", false, "find the one that has the extension plproxy")
	flag.Parse()
	installation := fixtures.ForHome
	if *plproxy {
		installation = fixtures.WithPLProxy
	}
	initdb, err := installation.Binary("initdb")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(filepath.Dir(initdb))
}
