//go:build !linux && !darwin

package main

import "errors"

const fallbackDisk = endlessDisk

func limitFiles(int64) error { return errors.ErrUnsupported }
