package job

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/gale/gale/job/internal/settings"
)

// tlsSettings name files, which are only read when the job is run.
type tlsSettings struct {
	TLS      bool          `job:"tls" doc:"Connects with TLS, as any of the three files does too."`
	CAFile   settings.Path `job:"ca_file" doc:"The authorities to trust, in PEM. The default is the system's."`
	CertFile settings.Path `job:"cert_file" doc:"A client certificate, in PEM."`
	KeyFile  settings.Path `job:"key_file" doc:"The key of the client certificate, if it is not in cert_file."`

	config *tls.Config
}

// tlsConfig returns nil, or a configuration that is complete once the job runs.
func (b *builder) tlsConfig(s *tlsSettings) *tls.Config {
	if s.config == nil && (s.TLS || s.CAFile != "" || s.CertFile != "" || s.KeyFile != "") {
		s.config = &tls.Config{MinVersion: tls.VersionTLS12}
		b.job.resources = append(b.job.resources, func(context.Context) (io.Closer, error) { return nil, s.loadCertificates() })
		if s.KeyFile != "" && s.CertFile == "" {
			b.ComplainAt(b.Line(&s.KeyFile), `key_file needs "cert_file"`)
		}
	}
	return s.config
}

func (s *tlsSettings) loadCertificates() error {
	loadingCertificates.Lock()
	defer loadingCertificates.Unlock()
	if s.CAFile != "" && s.config.RootCAs == nil {
		text, err := os.ReadFile(string(s.CAFile))
		if err != nil {
			return fmt.Errorf("job: ca_file: %w", err)
		}
		pool := x509.NewCertPool()
		if !pool.AppendCertsFromPEM(text) {
			return fmt.Errorf("job: ca_file: %s has no certificate in PEM", s.CAFile)
		}
		s.config.RootCAs = pool
	}
	if s.CertFile != "" && s.config.Certificates == nil {
		certificate, err := tls.LoadX509KeyPair(string(s.CertFile), string(cmp.Or(s.KeyFile, s.CertFile)))
		if err != nil {
			return fmt.Errorf("job: cert_file: %w", err)
		}
		s.config.Certificates = []tls.Certificate{certificate}
	}
	return nil
}

// loadingCertificates is held since a job's letters may be read while it starts.
var loadingCertificates sync.Mutex
