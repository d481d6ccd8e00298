package job

import "context"

func (j *Job) forgetLetters(context.Context, []string) error { return nil }

func (j *Job) renameLetters(context.Context, string, map[string]string) error { return nil }
