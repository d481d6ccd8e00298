package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// formatFlag gives a command --format, whose default is the first choice.
func formatFlag(cmd *cobra.Command, format *string, choices ...string) {
	either := strings.Join(choices, " or ")
	cmd.Flags().StringVarP(format, "format", "f", choices[0], either)
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *format = strings.ToLower(*format); !slices.Contains(choices, *format) {
			return mistake(fmt.Errorf("--format is %q, want %s", *format, either))
		}
		return nil
	}
}
