module github.com/gale/gale

go 1.26
