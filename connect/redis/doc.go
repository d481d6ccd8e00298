// Package redis connects gale to Redis 7.0 or later: streams as input, and
// counters and hashes as output.
//
//	             plain topology    transactional topology
//	read         Spout             Source
//	write        Sink              Committer
//
// Each takes the server's URL, redis://user:password@host:6379/0, or rediss://
// for TLS. A wrong address or password ends the run as it starts. After that an
// outage is waited out, and uses up no attempts. Redis Cluster is refused.
//
// docs/redis.md has the guarantees, the limits and what is stored in Redis.
package redis
