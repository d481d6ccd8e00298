package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gale/gale/job"
)

// jobFile is what the commands that read a job file share.
type jobFile struct{ variables []string }

func (f *jobFile) attach(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringArrayVar(&f.variables, "set", nil, "set a variable of the job, as `name=value`; repeat for more")
	_ = cmd.RegisterFlagCompletionFunc("set", cobra.NoFileCompletions) // fails only if there is no such flag
	cmd.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return errors.New(`name a job file; "gale init" writes one to start from`)
		case len(args) > 1:
			return fmt.Errorf("got %d arguments, want one job file; put --set before each variable, and quotes around patterns such as 'input=*.log'", len(args))
		}
		return nil
	}
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return []string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt
	}
	return cmd
}

func (f *jobFile) load(path string, options ...job.Option) (*job.Job, error) {
	for i, variable := range f.variables {
		name, value, ok := strings.Cut(variable, "=")
		if !ok || name == "" || strings.ContainsAny(name, ":/") {
			// The text is not quoted: it may be a URL with a password.
			return nil, mistake(fmt.Errorf("--set number %d is not name=value; write it as in --set input=words.txt", i+1))
		}
		options = append(options, job.Set(name, value))
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, mistake(fmt.Errorf(`there is no job file %s; "gale init" writes one to start from`, path))
	} else if err == nil && info.IsDir() {
		return nil, mistake(fmt.Errorf("%s is a folder; name the job file in it", path))
	}
	j, err := job.Load(path, options...)
	return j, mistake(err)
}
