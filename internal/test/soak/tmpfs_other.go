//go:build !linux

package main

import (
	"errors"
	"io"
)

func canMount() bool                       { return false }
func probeTmpfs() error                    { return errors.ErrUnsupported }
func runMounter([]string, io.Writer) error { return errors.ErrUnsupported }
func mountTmpfs(string) error              { return errors.ErrUnsupported }
func unmount(string) error                 { return errors.ErrUnsupported }
func growTmpfs(string) error               { return errors.ErrUnsupported }
func shrinkTmpfs(string, shortage) error   { return errors.ErrUnsupported }
