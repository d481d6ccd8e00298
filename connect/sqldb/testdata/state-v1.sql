-- Format version 1, which is the same for SQLite and PostgreSQL. Every later release must read it.
CREATE TABLE gale_format (version BIGINT NOT NULL, PRIMARY KEY (version));
CREATE TABLE gale_lanes (topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL, lineage TEXT NOT NULL, epoch BIGINT NOT NULL, txid BIGINT NOT NULL, positions BIGINT NOT NULL, PRIMARY KEY (topology, spout, part));
CREATE TABLE gale_batches (topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL, txid BIGINT NOT NULL, metadata TEXT NOT NULL, PRIMARY KEY (topology, spout, part, txid));
CREATE TABLE gale_positions (topology TEXT NOT NULL, spout TEXT NOT NULL, part TEXT NOT NULL, position TEXT NOT NULL, PRIMARY KEY (topology, spout, part));
INSERT INTO gale_format VALUES (1);
INSERT INTO gale_lanes VALUES ('wordcount', 'lines', '', '5QX2M7ZKJ4TB6RWN3HVD2YCLAE', 2, 7, 2);
INSERT INTO gale_batches VALUES ('wordcount', 'lines', '', 8, '{"to":800}');
INSERT INTO gale_positions VALUES ('wordcount', 'lines', '', '700'), ('wordcount', 'lines', 'b', '{"offset":5}');
