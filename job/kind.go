package job

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/gale/gale/job/internal/settings"
)

// kind is a sort of spout or bolt. Its settings' type gives both their checks and their schema.
type kind struct {
	key, doc string // in the file
	name     string // its key, unless that is a built-in kind's and this is a program's own
	settings reflect.Type
	add      func(c *component, settings any)
}

func kindOf[S any](name, doc string, add func(*component, *S)) kind {
	return kind{name, doc, name, reflect.TypeFor[S](), func(c *component, s any) { add(c, s.(*S)) }}
}

func builtInSpouts() []kind {
	return []kind{
		kindOf("file", "Reads files, or standard input.", addFileSpout),
		kindOf("kafka", "Reads Kafka topics.", addKafkaSpout),
		kindOf("redis", "Reads Redis streams.", addRedisSpout),
		kindOf("shell", "Runs a spout that speaks Storm's multilang protocol.", addShellSpout),
	}
}

func builtInBolts() []kind {
	return []kind{
		kindOf("parse", "Replaces a text field with the fields in it.", addParse),
		kindOf("split", "Makes a record of each word or piece of a text field.", addSplit),
		kindOf("explode", "Makes a record of each item of a JSON array.", addExplode),
		kindOf("lookup", "Adds the columns of a key's row in a CSV file or a SQL table.", addLookup),
		kindOf("filter", "Keeps the records for which an expression is true.", addFilter),
		kindOf("map", "Sets each of these fields to the value of its expression.", addMap),
		kindOf("aggregate", "Counts, sums and compares records by keys and by time.", addAggregate),
		kindOf("window", "Sums up each key's records in windows of event time, and emits each window when it closes.", addWindow),
		kindOf("dedupe", "Keeps one of the records that have the same key.", addDedupe),
		kindOf("join", "Matches the records of two inputs by key and time.", addJoin),
		kindOf("shell", "Runs a bolt that speaks Storm's multilang protocol.", addShellBolt),
		kindOf("sql", "Writes to a table in SQLite or PostgreSQL.", addSQL),
		kindOf("file", "Appends to a file, or writes to standard output.", addFileSink),
		kindOf("kafka", "Writes to a Kafka topic.", addKafkaSink),
		kindOf("redis", "Changes counters and hashes in Redis.", addRedisSink),
		kindOf("http", "Sends each record to a URL as JSON, after the commit.", addHTTP),
	}
}

// fileType is the struct that a whole file decodes into. It depends on the kinds that are registered.
func fileType(spouts, bolts []kind) reflect.Type {
	return reflect.StructOf([]reflect.StructField{
		{Name: "Job", Type: reflect.TypeFor[jobSettings](), Tag: `job:",inline"`},
		{Name: "Spouts", Type: listType[spoutSettings](spouts), Tag: `job:"spouts,required" doc:"The sources of records, by name."`},
		{Name: "Bolts", Type: listType[boltSettings](bolts), Tag: `job:"bolts,required" doc:"What is done with the records, by name."`},
	})
}

// listType is a list of named structs, each with the common settings and then a pointer for every kind.
func listType[Common any](kinds []kind) reflect.Type {
	fields := []reflect.StructField{{Name: "Common", Type: reflect.TypeFor[Common](), Tag: `job:",inline"`}}
	for i, k := range kinds {
		tag := fmt.Sprintf("job:%q doc:%q", k.key+",oneof", k.doc)
		fields = append(fields, reflect.StructField{Name: fmt.Sprint("Kind", i), Type: reflect.PointerTo(k.settings), Tag: reflect.StructTag(tag)})
	}
	return reflect.SliceOf(reflect.StructOf([]reflect.StructField{
		{Name: "Name", Type: reflect.TypeFor[string](), Tag: `job:",pair"`},
		{Name: "Value", Type: reflect.StructOf(fields)},
	}))
}

// Schema returns the JSON Schema of job files, with which editors complete and
// check them. It has the built-in components and the registry's.
func (r *Registry) Schema() []byte {
	schema := settings.Schema(fileType(r.kinds()))
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "gale job"
	text, _ := json.MarshalIndent(schema, "", "  ") // of maps, lists, strings and numbers
	return append(text, '\n')
}
