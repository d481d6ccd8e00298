package testservice

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Kafka is one process that is both broker and controller. It does not create
// topics on first use. With [Config.Password], Addr takes the SASL mechanisms
// PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.
type Kafka struct {
	*Server
	// OpenAddr is a second listener, which never asks for TLS or a password.
	OpenAddr string

	id          int
	controllers []string // of all nodes
}

// KafkaVariable names the environment variable with the address of a broker that tests may share.
const KafkaVariable = "GALE_TEST_KAFKA"

const kafkaProperties = `process.roles=broker,controller
log.dirs=data
controller.listener.names=CONTROLLER
inter.broker.listener.name=OPEN
auto.create.topics.enable=false
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
transaction.abort.timed.out.transaction.cleanup.interval.ms=1000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8388608
`

// StartKafka starts a Kafka broker.
func StartKafka(config Config) (*Kafka, error) {
	cluster, err := startKafkas(config, 1)
	if err != nil {
		return nil, err
	}
	cluster.Brokers[0].ports = append(cluster.Brokers[0].ports, cluster.reserved.ports...)
	return cluster.Brokers[0], nil
}

// KafkaCluster is three brokers, any two of which keep it going. A topic gets one
// replica unless more are asked for, as by Kafka's defaults.
type KafkaCluster struct {
	Brokers  []*Kafka // by node id, from 0
	reserved Server   // has only the controllers' ports
}

// StartKafkaCluster starts a [KafkaCluster].
func StartKafkaCluster(config Config) (*KafkaCluster, error) { return startKafkas(config, 3) }

// Close ends the brokers for good.
func (c *KafkaCluster) Close() error {
	err := c.reserved.Close()
	for _, k := range c.Brokers {
		if k.Server != nil {
			err = errors.Join(err, k.Close())
		}
	}
	return err
}

// startKafkas starts them side by side, since none is ready without a majority.
func startKafkas(config Config, n int) (*KafkaCluster, error) {
	program, classPath, err := Java("kafka")
	if err != nil {
		return nil, err
	}
	java := []string{program, "-cp", classPath, "-XX:-UsePerfData",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info"}
	switch {
	case config.Benchmark:
		java = append(java, "-Xms1g", "-Xmx1g")
	case n > 1:
		java = append(java, "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	default:
		java = append(java, "-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
	}
	c, controllers := new(KafkaCluster), make([]string, n)
	for id := range controllers {
		if controllers[id], err = c.reserved.reserveAddr(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.Brokers = append(c.Brokers, &Kafka{id: id, controllers: controllers})
	}
	var starting sync.WaitGroup
	failures := make([]error, n)
	for id, k := range c.Brokers {
		starting.Go(func() {
			k.Server, failures[id] = newServer("kafka", config, func(s *Server) (launch, error) { return k.setUp(s, java) })
		})
	}
	starting.Wait()
	if err := errors.Join(failures...); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (k *Kafka) setUp(s *Server, java []string) (launch, error) {
	properties, err := k.properties(s)
	if err != nil {
		return launch{}, err
	}
	if err := os.WriteFile(s.path("server.properties"), []byte(properties), 0o600); err != nil {
		return launch{}, err
	}
	format := []string{"kafka.tools.StorageTool", "format", "-t", "AAAAAAAAAAAAAAAAAAAAQg", "-c", "server.properties"}
	if s.config.Password != "" {
		for _, bits := range []int{256, 512} {
			format = append(format, "--add-scram", fmt.Sprintf("SCRAM-SHA-%d=[name=%s,password=%s]", bits, User, s.config.Password))
		}
	}
	if err := runTool(s.command(nil, slices.Concat(java, format)...)); err != nil {
		return launch{}, err
	}
	return launch{
		args:      slices.Concat(java, []string{"kafka.Kafka", "server.properties"}),
		readyLine: "Kafka Server started",
		stop:      syscall.SIGTERM,
		crash:     os.Kill,
	}, nil
}

// properties returns the broker's settings. Paths in them are relative to its
// folder.
func (k *Kafka) properties(s *Server) (_ string, err error) {
	if k.OpenAddr, err = s.reserveAddr(); err != nil {
		return "", err
	}
	var voters []string
	for id, addr := range k.controllers {
		voters = append(voters, fmt.Sprint(id, "@", addr))
	}
	n, controller := len(voters), k.controllers[k.id]
	lines := []string{kafkaProperties, fmt.Sprint("node.id=", k.id), "controller.quorum.voters=" + strings.Join(voters, ","),
		fmt.Sprint("offsets.topic.replication.factor=", n), fmt.Sprint("offsets.topic.num.partitions=", n),
		fmt.Sprint("transaction.state.log.replication.factor=", n), fmt.Sprint("transaction.state.log.num.partitions=", n),
		fmt.Sprint("transaction.state.log.min.isr=", n/2+1),
		fmt.Sprintf("listeners=CLIENT://%s,OPEN://%s,CONTROLLER://%s", s.Addr, k.OpenAddr, controller),
		fmt.Sprintf("advertised.listeners=CLIENT://%s,OPEN://%s", s.Addr, k.OpenAddr),
	}
	protocol := "PLAINTEXT"
	if s.config.TLS {
		protocol = "SSL"
		keyStore := slices.Concat(s.Certificate.keyPEM, s.Certificate.certPEM)
		if err := os.WriteFile(s.path("keystore.pem"), keyStore, 0o600); err != nil {
			return "", err
		}
		lines = append(lines, "ssl.keystore.type=PEM", "ssl.keystore.location=keystore.pem")
	}
	if s.config.Password != "" {
		protocol = "SASL_" + protocol
		const login = "listener.name.client.%s.sasl.jaas.config=org.apache.kafka.common.security.%s required%s;"
		lines = append(lines,
			"listener.name.client.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
			fmt.Sprintf(login, "plain", "plain.PlainLoginModule", fmt.Sprintf(` user_%s="%s"`, User, s.config.Password)),
			fmt.Sprintf(login, "scram-sha-256", "scram.ScramLoginModule", ""),
			fmt.Sprintf(login, "scram-sha-512", "scram.ScramLoginModule", ""))
	}
	lines = append(lines, "listener.security.protocol.map=CONTROLLER:PLAINTEXT,OPEN:PLAINTEXT,CLIENT:"+protocol)
	return strings.Join(lines, "\n") + "\n", nil
}
