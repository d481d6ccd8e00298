// Package statemodel compares windows, joins and de-duplication with slow, obvious
// models, on seeded input and under failures. It has only tests.
package statemodel
