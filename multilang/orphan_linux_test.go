package multilang_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"testing"
	"time"

	"github.com/gale/gale"
	"github.com/gale/gale/galetest"
	"github.com/gale/gale/multilang"
)

func init() {
	// stubborn starts a process of its own, and neither ends when asked.
	programs["stubborn"] = func() error {
		signal.Ignore()
		command := as("mute")
		grandchild := exec.Command(command[0], command[1:]...)
		if err := grandchild.Start(); err != nil {
			return err
		}
		p, handshake := shakeHands()
		p.emit("", fmt.Sprint(os.Getpid(), grandchild.Process.Pid, " ", parse(handshake)["pidDir"]))
		time.Sleep(time.Hour)
		return nil
	}
	programs["host"] = func() error {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		topology := quiet()
		pids := gale.AddBolt(topology, "child", gale.AddSpout(topology, "in", galetest.NewOpenFeed[string]().Spout).Shuffle(),
			multilang.Bolt[string, string](as("stubborn")))
		gale.AddBasicBolt(topology, "print", pids.Shuffle(), gale.Func(func(_ context.Context, pids string, _ *gale.Emitter[gale.None]) error {
			_, err := fmt.Println(pids)
			return err
		}))
		return topology.Run(ctx)
	}
}

func TestNoChildOutlivesItsHost(t *testing.T) {
	for _, ending := range []os.Signal{os.Kill, os.Interrupt} {
		t.Run(ending.String(), func(t *testing.T) {
			t.Parallel()
			command := as("host")
			host := exec.CommandContext(t.Context(), command[0], command[1:]...)
			stdout, _ := host.StdoutPipe()
			if err := host.Start(); err != nil {
				t.Fatal(err)
			}
			var child, grandchild int
			var dir string
			if _, err := fmt.Fscanln(bufio.NewReader(stdout), &child, &grandchild, &dir); err != nil || !alive(child) || !alive(grandchild) {
				t.Fatalf("the processes did not start: %v", err)
			}
			_ = host.Process.Signal(ending)
			_ = host.Wait()
			for deadline := time.Now().Add(time.Minute); alive(child) || alive(grandchild); time.Sleep(10 * time.Millisecond) {
				if time.Now().After(deadline) {
					t.Fatalf("the child %d is alive: %v, and its child %d: %v", child, alive(child), grandchild, alive(grandchild))
				}
			}
			if _, err := os.Stat(dir); err == nil {
				t.Error("the pid folder is left")
			}
		})
	}
}

func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
