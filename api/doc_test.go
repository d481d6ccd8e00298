// Package api holds the record of what gale promises its users, one promise to a
// line, and the tests that compare it with the code. See CONTRIBUTING.md.
package api
