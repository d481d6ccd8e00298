package kafka

import "time"

func MaxQueue(records int) Option     { return func(s *settings) { s.maxQueue = records } }
func Handover(d time.Duration) Option { return func(s *settings) { s.Handover = d } }
