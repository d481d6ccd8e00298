package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gale/gale/internal/cli/report"
	"github.com/gale/gale/job"
)

var (
	//go:embed starter/job.yaml
	starterJob []byte
	//go:embed starter/words.txt
	starterInput []byte
	//go:embed starter/windowed.yaml
	windowedJob []byte
	//go:embed starter/clicks.jsonl
	windowedInput []byte
)

func newInit() *cobra.Command {
	var windowed bool
	cmd := &cobra.Command{
		Use:   "init [FOLDER]",
		Short: "Write a starter job",
		Long: `Write a job that counts words, or with --windowed one that sums clicks up by the
hour, with its sample input and a schema for editors.
If any of the files is there already, nothing is written.`,
		Example: `  gale init
  gale init demo && gale run demo/job.yaml
  gale init --windowed clicks`,
		Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
		RunE: func(_ *cobra.Command, args []string) error {
			folder := "."
			if len(args) == 1 {
				folder = filepath.Clean(args[0])
			}
			if ext := filepath.Ext(folder); ext == ".yaml" || ext == ".yml" {
				return mistake(fmt.Errorf(`init takes a folder, and writes job.yaml in it; try "gale init %s"`, strings.TrimSuffix(folder, ext)))
			}
			return writeStarter(folder, windowed)
		},
	}
	cmd.Flags().BoolVar(&windowed, "windowed", false, "write a job with event time and windows")
	return cmd
}

func writeStarter(folder string, windowed bool) error {
	purpose, definition, inputName, input := "a job that counts words", starterJob, "words.txt", starterInput
	if windowed {
		purpose, definition, inputName, input = "a job that sums clicks up by the hour", windowedJob, "clicks.jsonl", windowedInput
	}
	files := []struct {
		path, purpose string
		content       []byte
	}{
		{filepath.Join(folder, "job.yaml"), purpose, definition},
		{filepath.Join(folder, inputName), "its input", input},
		{filepath.Join(folder, "job.schema.json"), "for completion in editors", new(job.Registry).Schema()},
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return failure(err)
	}
	var text strings.Builder
	for i, f := range files {
		err := createFile(f.path, f.content)
		if err == nil {
			fmt.Fprintf(&text, "Wrote %s, %s.\n", report.Printable(f.path), f.purpose)
			continue
		}
		for _, written := range files[:i] {
			_ = os.Remove(written.path)
		}
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf(`%s is there already, so nothing was written; name a new folder, as in "gale init my-job"`, f.path)
		}
		return failure(err)
	}
	return output(text.String() + "\nNext: gale run " + report.Printable(shellWord(files[0].path)) + "\n")
}

func createFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\pL\pN_./-]+$`)

// shellWord quotes a path, if it must, for pasting into a shell.
func shellWord(path string) string {
	switch {
	case plainWord.MatchString(filepath.ToSlash(path)):
		return path
	case runtime.GOOS == "windows":
		return `"` + path + `"`
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
