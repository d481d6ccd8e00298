package bulk

import (
	"errors"

	"github.com/gale/gale"
)

// Sift writes n items in their order, and gives refuse each one that cannot be
// written. write stores the items of a range, or with a [gale.Permanent] error
// none of them. Any other error, and any from refuse, ends the work.
//
// A few bad items among many cost a few dozen writes each, and items that are all bad one each.
func Sift(n int, write func(from, to int) error, refuse func(item int, cause error) error) error {
	size, suspect := n, 0 // the last range that failed ends at suspect
	for at := 0; at < n; {
		to := min(at+size, n)
		switch err := write(at, to); {
		case err == nil && to < suspect:
			at, size = to, max((suspect-to)/2, 1)
		case err == nil:
			at, size = to, 2*size
		case !errors.Is(err, gale.ErrPermanent):
			return err
		case to-at > 1:
			suspect, size = to, (to-at)/2
		default:
			if err := refuse(at, err); err != nil {
				return err
			}
			at, suspect, size = to, 0, 1
		}
	}
	return nil
}
