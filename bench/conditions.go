package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
)

// describeConditions says in a line what a run's figures depend on.
func describeConditions(s settings, t *text) string {
	machine := fmt.Sprintf("%d cores", runtime.GOMAXPROCS(0))
	cpus, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(cpus); model != nil {
		machine += " of " + string(model[1])
	}
	versions := runtime.Version()
	java, _ := exec.Command("java", "-version").CombinedOutput() // it may be missing
	if version := regexp.MustCompile(`version "(.*)"`).FindSubmatch(java); version != nil {
		versions += ", Java " + string(version[1])
	}
	conditions := fmt.Sprintf("%s, %s/%s, %s; words from %s; %d rounds after %d to warm up",
		machine, runtime.GOOS, runtime.GOARCH, versions, filepath.Base(t.name), s.rounds, s.warmups)
	if s.scale != 1 {
		conditions += fmt.Sprintf("; **inputs at %g of their size**", s.scale)
	}
	return conditions + "."
}
