package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/cli/diagram"
	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

func newCheck() *cobra.Command {
	var file jobFile
	return file.attach(&cobra.Command{
		Use:   "check JOB.yaml",
		Short: "Check a job file without running it",
		Long: `Check a job file, and list its mistakes with their lines. It reads only that
file: no input is opened, no database created and no server asked.`,
		Example: `  gale check job.yaml
  gale check job.yaml --set db=postgres://localhost/shop`,
		RunE: func(_ *cobra.Command, args []string) error {
			j, err := file.load(args[0])
			if err != nil {
				return err
			}
			return output(report.Printable(fmt.Sprintf("%s is valid: %s, %s", args[0], j.Topology().Name(), guaranteeOf(j))) + "\n")
		},
	})
}

func guaranteeOf(j *job.Job) string {
	if j.Info().ExactlyOnce {
		return "exactly-once"
	}
	return "at-least-once"
}

func newGraph() *cobra.Command {
	formats := map[string]func(gale.Plan) string{"mermaid": diagram.Mermaid, "dot": diagram.DOT}
	var file jobFile
	var format string
	cmd := file.attach(&cobra.Command{
		Use:   "graph JOB.yaml",
		Short: "Draw a job as Mermaid or DOT",
		Long:  `Print a job's spouts, bolts and groupings as a diagram. It touches no data.`,
		Example: `  gale graph job.yaml
  gale graph job.yaml --format dot | dot -Tsvg > job.svg`,
		RunE: func(_ *cobra.Command, args []string) error {
			j, err := file.load(args[0])
			if err != nil {
				return err
			}
			return output(formats[format](j.Plan()))
		},
	})
	formatFlag(cmd, &format, "mermaid", "dot")
	return cmd
}

func newSchema() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of job files",
		Long: `Print the JSON Schema with which editors complete and check job files. Save it,
and start a job file with:

  # yaml-language-server: $schema=job.schema.json`,
		Example:           `  gale schema > job.schema.json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return output(string(new(job.Registry).Schema())) },
	}
}
