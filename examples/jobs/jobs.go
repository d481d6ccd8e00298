// Package jobs holds job files to run with the gale command, and sample data for them.
package jobs

import _ "embed"

// WordCount is wordcount.yaml, for the benchmark.
//
//go:embed wordcount.yaml
var WordCount string
