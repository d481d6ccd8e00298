// Gale runs stream-processing jobs that are written in YAML. See "gale help".
package main

import (
	"os"

	"github.com/gale/gale/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
