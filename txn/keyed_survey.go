package txn

import "context"

// KeySurveyor is a [KeyedStore] that can say how much a space holds.
type KeySurveyor interface {
	// SurveyKeys counts the committed keys, and the bytes of their rows and items. From the same
	// commit it gives timed each row that has a Due or a Wake, in any order.
	SurveyKeys(ctx context.Context, space Space, timed func(KeyRow) error) (keys, bytes int64, err error)
}
