//go:build linux || darwin

package main

import "syscall"

const fallbackDisk = limitedDisk

// limitFiles makes this process's writes fail beyond an offset, or if that is negative nowhere.
func limitFiles(bytes int64) error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit); err != nil {
		return err
	}
	limit.Cur = min(uint64(bytes), limit.Max)
	return syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)
}
