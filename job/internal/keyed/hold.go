package keyed

import (
	"github.com/gale/gale/event"
	"github.com/gale/gale/state"
)

// Hold adds a bolt that passes records on when the watermark has passed them, so that those of one time come in one batch.
func (b Bolt) Hold(in Input) Added {
	f := state.Func[Held, struct{}, Held]{
		Order: state.InTimeOrder, Meaning: "records of " + Describe(in.Fields) + ", from ",
		OnEvent: func(k *state.Key[struct{}, Held], e event.Of[Held]) error {
			k.EmitEvent(e)
			return nil
		},
	}
	return addPassing(b, in, f)
}
