-- Dead letters of a job, of version 1. Every later release must list and replay them.
CREATE TABLE IF NOT EXISTS "dead_letters" ("time" TEXT NOT NULL, "topology" TEXT NOT NULL, "component" TEXT NOT NULL, "origin" TEXT NOT NULL, "cause" TEXT NOT NULL, "value" TEXT NOT NULL, "encoding" TEXT NOT NULL, "version" INTEGER NOT NULL);
INSERT INTO dead_letters VALUES('2026-12-29T23:02:05.651812Z','test','in','in:3','file: in:3: the text is not valid UTF-8; name the file''s encoding, such as windows-1252 or gb18030','"{\"k\":\"caf\xe9\",\"v\":3,\"d\":0}"','quoted',1);
INSERT INTO dead_letters VALUES('2026-12-29T23:02:05.651849Z','test','in','in:4','file: in:4: the record is longer than 50 bytes; raise the limit on a record''s size','{"k":"long","v":4,"d":0,"more":"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"}','text',1);
INSERT INTO dead_letters VALUES('2026-12-29T23:02:05.651857Z','test','in/parse','in:2','field "d" is missing or empty; if it may be, give it the type "int?"','{"k":"empty","v":2}','text',1);
INSERT INTO dead_letters VALUES('2026-12-29T23:02:05.651861Z','test','ratio','in:1','field "r": division by zero','{"k":"zero","v":1,"d":0}','json',1);
