package conn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ErrLost matches every report of records or state that Kafka no longer has.
var ErrLost = errors.New("records are lost")

// AllowLostState names the user's word for going on without state that is gone.
const AllowLostState = "set AllowLostState on the connection (allow_lost_state in a job)"

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// IsMisconfigured reports whether err lasts until somebody changes a setting or
// a permission. Anything else that a request meets is an outage.
func IsMisconfigured(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || isAny(err, errCleartext,
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.InvalidTopicException, kerr.InvalidGroupID,
		kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.GroupMaxSizeReached,
		kerr.InvalidTransactionTimeout, kerr.UnsupportedVersion, kerr.UnsupportedCompressionType)
}

// IsForbidden reports whether the user lacks a right to a topic.
func IsForbidden(err error) bool {
	return isAny(err, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed, kerr.PolicyViolation)
}

// IsRefusal reports whether a write failed for what was in it. The broker refuses
// whole batches, so the fault may be a neighbouring record's.
func IsRefusal(err error) bool {
	return IsTooLarge(err) || isAny(err, kerr.InvalidRecord, kerr.InvalidTimestamp)
}

// IsTooLarge reports whether a write failed for its size.
func IsTooLarge(err error) bool { return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge) }

// ExplainRefusal is the cause for a record that was refused by itself.
func ExplainRefusal(topic string, err error) error {
	if IsTooLarge(err) {
		return fmt.Errorf("kafka: the record is too large for topic %q: %w; raise the topic's max.message.bytes", topic, err)
	}
	return fmt.Errorf("kafka: topic %q refuses the record: %w; a compacted topic needs keys, and a topic may limit timestamps", topic, err)
}

// remedy says what to look at when the first request fails.
func (s Settings) remedy(err error) string {
	var dial *net.OpError
	switch {
	case errors.Is(err, kerr.SaslAuthenticationFailed):
		return "check the user and the password"
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return "choose a SASL mechanism that the broker has enabled"
	case errors.Is(err, kerr.IllegalSaslState):
		return "this port takes no SASL; leave out the user and the password"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "add the broker's certificate authority to the TLS settings, and use a host name that its certificate has"
	case errors.As(err, &dial) && dial.Op == "dial":
		return "check the address, and that the broker is running"
	case s.TLS != nil && s.SASL != "":
		return "check that this is a Kafka port, and that it takes TLS and SASL"
	case s.TLS != nil:
		return "check that this is a Kafka port that takes TLS, and whether it needs SASL or a client certificate"
	case errors.As(err, new(*kgo.ErrFirstReadEOF)) && s.SASL == "":
		return "the broker hung up; check whether it needs TLS or SASL"
	}
	return "check that this is a Kafka port, and whether it needs TLS or SASL"
}
