//go:build soak

package main

import "testing"

func TestSoakOfTheSuitesWithPeers(t *testing.T) { testSuites(t, true) }
