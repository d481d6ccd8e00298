// Package kafka connects gale to Apache Kafka.
//
//	              plain topology         transactional topology
//	read          Spout                  Source
//	write         Sink                   Committer, or AtLeastOnceCommitter
//	dead letters  OpenDeadLetterTopic    either committer with EncodeLetter
//
// A decoder turns each [Record] into the stream's type, and an encoder does the
// reverse. [Raw], [Text], [JSON] and [EncodeJSON] are ready-made.
//
// A wrong address, password or topic ends the run while its tasks are prepared.
// After that an outage is waited out, and makes no dead letters.
package kafka
