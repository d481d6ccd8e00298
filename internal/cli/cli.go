// Package cli is the gale command.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

// Main runs the command with the given arguments, and returns its exit code.
func Main(args []string) int {
	paceCollector()
	console := report.NewConsole(os.Stderr)
	root := newRoot(console)
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return exitOK
	}
	// Our commands give every error a code, so one without comes from parsing the command line.
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		printError(console, err)
		fmt.Fprintf(console, "See \"%s --help\".\n", cmd.CommandPath())
		return exitMistake
	}
	if exit.cause != nil {
		printError(console, exit.cause)
	}
	return exit.code
}

func printError(console *report.Console, err error) {
	// Editors jump to lines that start with file:line.
	if mistakes, ok := errors.AsType[job.Mistakes](err); ok {
		for i := range mistakes {
			fmt.Fprintln(console, report.Printable(mistakes[i:i+1].Error()))
		}
		return
	}
	prefix := console.Bad("gale:") + " "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		line = strings.ReplaceAll(strings.TrimPrefix(line, "gale: "), "\t", "  ")
		fmt.Fprintln(console, prefix+report.Printable(line))
		prefix = ""
	}
}

func newRoot(console *report.Console) *cobra.Command {
	root := &cobra.Command{
		Use:   "gale",
		Short: "Run stream-processing jobs",
		Long: `gale runs stream-processing jobs that are written in YAML, with each record
counted at least once or exactly once.`,
		Example: `  gale init demo            write a starter job
  gale run demo/job.yaml    run it
  gale help run             see its flags and exit codes`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("gale {{.Version}}\n")
	root.AddCommand(newRun(console), newCheck(), newGraph(), newInit(), newState(console), newLetters(console), newSchema(), newVersion())
	root.SetHelpCommand(newHelp())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		// Cobra would answer an unknown shell with help on standard output, and success.
		completion.RunE = func(*cobra.Command, []string) error {
			return errors.New("name a shell: bash, zsh, fish or powershell")
		}
	}
	return root
}

// newHelp differs from cobra's own in failing on an unknown topic.
func newHelp() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND]",
		Short: "Explain a command",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
			for _, c := range cmd.Root().Commands() {
				if len(args) == 0 && c.IsAvailableCommand() && strings.HasPrefix(c.Name(), typed) {
					names = append(names, c.Name())
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, _, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			topic.InitDefaultHelpFlag()
			topic.InitDefaultVersionFlag()
			return topic.Help()
		},
	}
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return output("gale " + version() + "\n") },
	}
}

func version() string {
	release := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		release = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// output writes a command's answer. If the reader has gone, the Go runtime ends
// the process with SIGPIPE, here as in a job's sink.
func output(text string) error {
	_, err := os.Stdout.WriteString(text)
	return failure(err)
}
