package multilang

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/gale/gale"
	"github.com/gale/gale/internal/engine"
	"github.com/gale/gale/multilang/internal/fields"
)

// typedStream hides the type of an output stream, which a subprocess names only at run time.
type typedStream interface {
	valueType() reflect.Type
	// decode returns a pointer to a value.
	decode(codec *fields.Codec, tuple []json.RawMessage) (any, error)
	emitFromBolt(main gale.AnyOutput, e *emission, anchors []gale.Anchor) (tasks []int)
	emitFromBatch(main gale.AnyEmitter, e *emission)
	emitFromSpout(task gale.Task, e *emission, id *ID) (tasks []int)
}

// emission is a subprocess's emit.
type emission struct {
	stream     *outputStream
	value      any // from decode
	task       int // 0 unless direct
	wantsTasks bool
}

type outputStream struct {
	typedStream
	name  string
	codec *fields.Codec
	// unwired says that the topology lacks the stream, and so nobody subscribes.
	unwired bool
}

type streamOf[T any] struct{}

func (streamOf[T]) valueType() reflect.Type { return reflect.TypeFor[T]() }

func (streamOf[T]) decode(codec *fields.Codec, tuple []json.RawMessage) (any, error) {
	v := new(T)
	return v, codec.Decode(tuple, v)
}

// The engine reports what goes wrong with an emit, and fails the anchors.
func (streamOf[T]) emitFromBolt(main gale.AnyOutput, e *emission, anchors []gale.Anchor) (tasks []int) {
	out := gale.Side[T](e.stream.name).Output(main)
	if e.task != 0 {
		out = out.To(e.task)
	}
	if e.wantsTasks {
		tasks, _ = out.EmitTargets(*e.value.(*T), anchors...)
	} else {
		_ = out.Emit(*e.value.(*T), anchors...)
	}
	return tasks
}

func (streamOf[T]) emitFromBatch(main gale.AnyEmitter, e *emission) {
	out := gale.Side[T](e.stream.name).Emitter(main)
	if e.task != 0 {
		out = out.To(e.task)
	}
	out.Emit(*e.value.(*T))
}

func (streamOf[T]) emitFromSpout(task gale.Task, e *emission, id *ID) (tasks []int) {
	out := engine.SpoutOutputOf[T, ID](engine.TaskOf(task), e.stream.name)
	if e.task != 0 {
		out = out.To(e.task)
	}
	if id != nil {
		out.Emit(*e.value.(*T), *id)
	} else {
		out.EmitUntracked(*e.value.(*T))
	}
	if e.wantsTasks {
		return out.Targets()
	}
	return nil
}

// outputStreams finds a type for each stream that the topology or the options declare.
func outputStreams[Out any](s *settings, wired []gale.StreamPlan) (map[string]*outputStream, error) {
	streams := map[string]*outputStream{}
	for name, declared := range s.outputs {
		streams[name] = &outputStream{typedStream: declared.typed, name: name, unwired: true}
	}
	for _, plan := range wired {
		if plan.Type == reflect.TypeFor[gale.DeadLetter]() { // a batch bolt's, which the subprocess does not write
			continue
		}
		stream := &outputStream{typedStream: s.outputs[plan.Name].typed, name: plan.Name}
		switch {
		case stream.typedStream != nil:
		case plan.Type == reflect.TypeFor[Out]():
			stream.typedStream = streamOf[Out]{}
		case plan.Type == reflect.TypeFor[Values]():
			stream.typedStream = streamOf[Values]{}
		}
		if stream.typedStream == nil || stream.valueType() != plan.Type {
			return nil, fmt.Errorf("stream %q carries %v; give its Side to multilang.Stream", plan.Name, plan.Type)
		}
		streams[plan.Name] = stream
	}
	for name, stream := range streams {
		var err error
		if stream.codec, err = fields.Reading(stream.valueType(), s.outputs[name].fields); err != nil {
			return nil, fmt.Errorf("stream %q: %w", name, err)
		}
	}
	return streams, nil
}
