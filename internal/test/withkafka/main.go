// Withkafka runs a command beside one Kafka broker, which the tests of all packages then share:
//
//	go run ./internal/test/withkafka go test ./...
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/gale/gale/internal/test/testservice"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "withkafka:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("name a command to run")
	}
	broker, err := testservice.StartKafka(testservice.Config{})
	if err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), testservice.KafkaVariable+"="+broker.Addr)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), broker.Close())
}
