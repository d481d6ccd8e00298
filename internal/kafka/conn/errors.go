package conn

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// IsMisconfigured reports whether err lasts until somebody changes a setting or
// a permission. Anything else that a request meets is an outage.
func IsMisconfigured(err error) bool {
	return errors.As(err, new(*tls.CertificateVerificationError)) || isAny(err,
		kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState,
		kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed, kerr.InvalidTopicException, kerr.InvalidGroupID,
		kerr.InvalidSessionTimeout, kerr.InconsistentGroupProtocol, kerr.GroupMaxSizeReached,
		kerr.UnsupportedVersion, kerr.UnsupportedCompressionType)
}

// IsRefusal reports whether a write failed for what was in it. The broker refuses
// whole batches, so the fault may be a neighbouring record's.
func IsRefusal(err error) bool {
	return isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp)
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
