// Pgbin prints the directory of the PostgreSQL that the tests, the demo and the benchmark use.
// It fails if there is none.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/pgshunt/pgshunt/fixtures"
)

func main() {
	initdb, err := fixtures.Binary("initdb")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(filepath.Dir(initdb))
}
