package job

import (
	"time"

	"github.com/gale/gale/job/internal/settings"
)

const exactlyOnce = "exactly-once"

// jobSettings is the top of a job file, but for its spouts and bolts.
type jobSettings struct {
	Version        int                           `job:"version" range:"1 1" doc:"The version of this file's format. This release reads version 1."`
	Name           string                        `job:"name,required" doc:"The job's name, under which its progress is stored."`
	Description    settings.Raw                  `job:"description" doc:"A note for readers."`
	Guarantee      string                        `job:"guarantee,required" enum:"at-least-once exactly-once" doc:"Either at-least-once or exactly-once."`
	Variables      []settings.Pair[settings.Raw] `job:"variables" doc:"Defaults for ${name}. One with no value must come from --set or the environment."`
	State          *stateSettings                `job:"state" doc:"Where an exactly-once job commits: a SQLite file, a PostgreSQL URL, or a Kafka topic."`
	DeadLetters    *letterSettings               `job:"dead_letters" doc:"Where records go that cannot be processed."`
	Retry          *retrySettings                `job:"retry" doc:"How a failed message or batch is tried again."`
	MessageTimeout *time.Duration                `job:"message_timeout" doc:"How long a message or a batch may stay unfinished. The default is 30s, and 0 is no limit."`
	DrainTimeout   *time.Duration                `job:"drain_timeout" doc:"How long a job that is stopping waits for open work. The default is 10s."`
	Kafka          *kafkaConnection              `job:"kafka" doc:"The Kafka cluster that the job uses."`
	Cluster        *clusterSettings              `job:"cluster" doc:"Runs the job as one of several workers, which share the work through Kafka."`
}

type retrySettings struct {
	Attempts   int           `job:"attempts,short" range:"-1 1000000" doc:"Tries in all. The default is 6, and -1 is no limit."`
	Backoff    time.Duration `job:"backoff" doc:"The wait before the first retry, which then doubles. The default is 100ms."`
	MaxBackoff time.Duration `job:"max_backoff" doc:"The longest wait. The default is 10s."`
}

// spoutSettings are those of every spout.
type spoutSettings struct {
	Parallelism    int            `job:"parallelism" range:"1 1024" doc:"The number of tasks. The default is 1."`
	MaxPending     int            `job:"max_pending" range:"1 1000000000" doc:"At least once: the most open messages of a task. By default it follows the bolts' speed."`
	BatchSize      int            `job:"batch_size" range:"1 1000000000" doc:"Exactly once: the most records in a batch. By default it follows the bolts' speed."`
	BatchInterval  *time.Duration `job:"batch_interval" doc:"Exactly once: how long a batch waits to fill. The default is 200ms."`
	MaxOpenBatches int            `job:"max_open_batches" range:"1 1000" doc:"Exactly once: how many batches may be uncommitted. The default is 3."`
	Time           *timeSettings  `job:"time" doc:"Gives the records their event time, for windows, joins and dedupe."`
}

// boltSettings are those of every bolt.
type boltSettings struct {
	Input       []inputSettings `job:"input" doc:"The spout or bolt that feeds it, or a list of them."`
	Parallelism int             `job:"parallelism" range:"1 1024" doc:"The number of tasks. By default it follows the cores where no result can depend on it, and is otherwise 1."`
	Time        *timeSettings   `job:"time" doc:"Gives the records that it emits their event time, for windows, joins and dedupe."`
	StateName   string          `job:"state_name" doc:"The name under which a stateful bolt's state is stored. Set it to the old name when you rename the bolt."`
}

type inputSettings struct {
	From     string   `job:"from,required,short" doc:"The name of a spout or a bolt."`
	Stream   string   `job:"stream" doc:"A join's stream unmatched, or one of a subprocess's named streams."`
	Grouping string   `job:"grouping" enum:"shuffle key partial-key global all direct" doc:"How records are spread over the bolt's tasks."`
	By       []string `job:"by" doc:"The fields of the key. Alone, it means the grouping key."`
}
