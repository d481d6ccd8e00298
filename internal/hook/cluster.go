package hook

// OneOwnerKey is the key, in a clustered run's context, of a func(bolt string) error
// that says why a key's tuples may reach the bolt in more than one process.
type OneOwnerKey struct{}
