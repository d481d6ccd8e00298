-- Format version 2, with a shape of version 1. Every later release must read it.
CREATE TABLE gale_format (version BIGINT NOT NULL, PRIMARY KEY (version));
CREATE TABLE gale_lanes (topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL, lineage TEXT NOT NULL, epoch BIGINT NOT NULL, txid BIGINT NOT NULL, positions BIGINT NOT NULL, PRIMARY KEY (topology, spout, part));
CREATE TABLE gale_batches (topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL, txid BIGINT NOT NULL, metadata TEXT NOT NULL, PRIMARY KEY (topology, spout, part, txid));
CREATE TABLE gale_positions (topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL, position TEXT NOT NULL, PRIMARY KEY (topology, spout, part));
CREATE TABLE gale_shapes (topology TEXT NOT NULL, spout TEXT NOT NULL, shape TEXT NOT NULL, PRIMARY KEY (topology, spout));
CREATE TABLE gale_filled (name TEXT NOT NULL, PRIMARY KEY (name));
CREATE TABLE gale_spaces (topology TEXT NOT NULL, name TEXT NOT NULL, id BIGINT NOT NULL, spout TEXT NOT NULL, description TEXT NOT NULL, PRIMARY KEY (topology, name));
CREATE TABLE gale_keys (space BIGINT NOT NULL, key BYTEA NOT NULL, hash BIGINT NOT NULL, value BYTEA, due BIGINT, wake BIGINT, PRIMARY KEY (space, key));
CREATE TABLE gale_items (space BIGINT NOT NULL, key BYTEA NOT NULL, name BYTEA NOT NULL, value BYTEA, PRIMARY KEY (space, key, name));
CREATE TABLE gale_undo (topology TEXT NOT NULL, spout TEXT NOT NULL, step BIGINT NOT NULL, name TEXT NOT NULL, entry BYTEA NOT NULL, PRIMARY KEY (topology, spout, step));
INSERT INTO gale_format VALUES (2);
INSERT INTO gale_lanes VALUES ('wordcount', 'lines', '', '5QX2M7ZKJ4TB6RWN3HVD2YCLAE', 1, 1, 1);
INSERT INTO gale_positions VALUES ('wordcount', 'lines', '', '{"version":1,"from":0,"to":2}');
INSERT INTO gale_shapes VALUES ('wordcount', 'lines', '{"version":1,"inputs":["words"],"results":[{"kind":"table","name":"words","component":"out0","columns":{"count":{"how":"sum"},"word":{"how":"key"}}},{"kind":"table","name":"former","component":"out1","columns":{"count":{"how":"sum"},"word":{"how":"key"}},"left":0}]}');
INSERT INTO gale_filled VALUES ('words');
CREATE TABLE words (word TEXT NOT NULL, count BIGINT NOT NULL, PRIMARY KEY (word));
INSERT INTO words VALUES ('a', 2);
