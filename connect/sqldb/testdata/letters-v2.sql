-- A table of dead letters on SQLite. Every later release must be able to read it and add to it.
CREATE TABLE letters ("time" TEXT NOT NULL, topology TEXT NOT NULL, component TEXT NOT NULL, origin TEXT NOT NULL, cause TEXT NOT NULL, "value" TEXT NOT NULL, encoding TEXT NOT NULL, version INTEGER NOT NULL, id TEXT NOT NULL, replay TEXT NOT NULL);
INSERT INTO letters VALUES ('2026-01-31T09:05:00.000000Z', 'sales', 'parse', 'in.csv:3', 'not a number', '{"n":"x"}', 'json', 2, 'abcdefgh2345', '{"entry":"parse"}');
