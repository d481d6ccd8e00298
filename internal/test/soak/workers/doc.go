// Package workers tests stateful jobs as several processes, on a real Kafka and a real
// PostgreSQL, against a count of its own. It is all behind the tag soak.
package workers
