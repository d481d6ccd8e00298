"""Components written with pystorm and streamparse. The argument names the one to run."""

import sys

import pystorm
import streamparse


class Numbers(pystorm.ReliableSpout):
    def initialize(self, conf, context):
        self.due = [2**63 - 1 - n for n in range(conf["count"])]
        self.left = len(self.due)

    def next_tuple(self):
        if self.left == 0:
            sys.exit(0)
        if self.due:
            n = self.due.pop()
            tasks = self.emit([n, "naïve 日本語 😀"], tup_id=n, need_task_ids=True)
            assert [self.context["task->component"][str(t)] for t in tasks] == ["route"]

    def ack(self, tup_id):
        del self.unacked_tuples[tup_id]  # raises if a digit of the id was lost
        self.left -= 1


class Route(streamparse.Bolt):
    outputs = ["n", "text"]

    def initialize(self, conf, context):
        self.seen = set()
        self.direct = sorted(int(t) for t, name in context["task->component"].items() if name == "direct")

    def process(self, tup):
        n = tup.values.n
        if n % 5 == 0 and n not in self.seen:
            self.seen.add(n)
            self.fail(tup)
            return
        self.emit([n, tup.values.text.upper()])
        self.emit([n], stream="direct", direct_task=self.direct[n % 2])
        self.report_metric("seen", len(self.seen))
        self.ack(tup)

    auto_ack = False


class Batch(pystorm.BatchingBolt):
    def process_batch(self, key, tups):
        self.emit([len(tups)])


class Poisoned(pystorm.Bolt):
    def process(self, tup):
        if tup.values[0] == "poison":
            raise ValueError("cannot digest this")
        self.emit(tup.values)


if __name__ == "__main__":
    globals()[sys.argv[1]]().run()
