// Package job makes a topology of a YAML file, as the gale command does.
//
//	j, err := job.Load("wordcount.yaml", job.Set("input", "book.txt"))
//	if err != nil {
//		return err // every mistake, each with its file and line
//	}
//	return j.Run(ctx)
//
// A program adds spouts and bolts of its own through a [Registry].
//
// The reference of job files is docs/jobs.md.
package job
