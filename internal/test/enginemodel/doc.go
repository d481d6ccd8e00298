// Package enginemodel holds only tests. They run seeded random topologies on the
// engine, keep every message's tuple tree explicitly beside it, and compare
// what the spouts are told with what the trees say.
//
// The model learns of each emit, ack and failure just before the engine does,
// so an Ack that finds a tree unfinished is always the engine's mistake.
package enginemodel
