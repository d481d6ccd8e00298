-- Results on SQLite, which has no types for times, decimals and truth values. Every later release must find this row by its key.
CREATE TABLE results (minute TEXT NOT NULL, paid INTEGER NOT NULL, price TEXT NOT NULL, total TEXT NOT NULL, PRIMARY KEY (minute, paid, price));
INSERT INTO results VALUES ('2026-01-31T09:05:00.000000Z', 1, '2.5', '2.50');
