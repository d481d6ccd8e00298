package job

import "slices"

// Tables lists those that the job's sql bolts write, as [Job.Rebuild] takes them.
func (j *Job) Tables() (tables []string) {
	for _, c := range j.builder.all {
		if s, ok := c.own.(*sqlSettings); ok && !slices.Contains(tables, s.Table) {
			tables = append(tables, s.Table)
		}
	}
	return tables
}
