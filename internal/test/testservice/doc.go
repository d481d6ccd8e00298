// Package testservice starts real PostgreSQL, Redis and Kafka servers for tests
// and for the benchmark. Each listens on a free port of 127.0.0.1, keeps its
// data in a temporary folder, and on Linux ends with the process that started
// it, even if that one is killed. Nothing is downloaded: .ci/install-services
// installs the servers.
//
// Tests that leave the server running share one:
//
//	func TestMain(m *testing.M) { testservice.Main(m) }
//
//	func TestUpsert(t *testing.T) {
//		pg := testservice.Shared(t, testservice.StartPostgres, testservice.Config{})
//		url := pg.Database(t)
//		...
//	}
//
// A test that stops or crashes a server takes one of its own:
//
//	kafka := testservice.Own(t, testservice.StartKafka, testservice.Config{})
//	err := kafka.Restart()
//
// Both skip the test if the server is not installed, and fail it instead if
// GALE_REQUIRE_SERVICES is 1. Other programs call the Start functions
// themselves, and check for [ErrNotInstalled].
package testservice
