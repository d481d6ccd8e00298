// Package aggregate has sums that can merge, for windows and keyed state. Each
// starts as its zero value and can be stored. Its result depends only on the values
// that went in, not on their order or on how they were split up and merged.
//
// Give one to window.Of, or put several in a struct with Add and Merge methods of its own.
package aggregate
