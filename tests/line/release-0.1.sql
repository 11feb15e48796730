-- A station's database as release 0.1 wrote it. Every later release must open it, so never edit it.
BEGIN TRANSACTION;
CREATE TABLE alarms (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	station TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	message TEXT NOT NULL, 
	details JSON NOT NULL, 
	cleared BIGINT, 
	acknowledged BIGINT, 
	acknowledged_by TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "alarms" VALUES(1,1798949121501,'station','camera','stationstationcamera','The camera is frozen.','{}',NULL,NULL,NULL);
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE batches (
	name TEXT NOT NULL, 
	started BIGINT NOT NULL, 
	ended BIGINT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "batches" VALUES('B1',1798949121374,1798949121374);
CREATE TABLE candidates (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	station TEXT NOT NULL, 
	product TEXT NOT NULL, 
	"view" TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	status TEXT NOT NULL, 
	started_by TEXT NOT NULL, 
	message TEXT NOT NULL, 
	folder TEXT NOT NULL, 
	version TEXT, 
	comparison JSON, 
	PRIMARY KEY (id)
);
CREATE TABLE decisions (
	record_id BIGINT NOT NULL, 
	revision INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	reviewer TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	note TEXT NOT NULL, 
	position INTEGER NOT NULL, 
	label TEXT, 
	grade TEXT, 
	value FLOAT, 
	PRIMARY KEY (record_id, revision)
);
INSERT INTO "decisions" VALUES(1,1,1798949121485,'Ann','pass','',0,'spot','A',NULL);
CREATE TABLE outbox (
	id INTEGER NOT NULL, 
	station TEXT NOT NULL, 
	sink TEXT NOT NULL, 
	topic TEXT NOT NULL, 
	event TEXT NOT NULL, 
	payload JSON NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE photos (
	id INTEGER NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "photos" VALUES(1,X'89504E470D0A1A0A0000000D4948445200000020000000200800000000561125280000004E4944415438117DC1410DC03000C4B0644C2B055B29EE3B043BDB87735FFE09B1189BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB1199BB17D6E6B0E3DF92305660000000049454E44AE426082');
CREATE TABLE records (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	deadline BIGINT NOT NULL, 
	elapsed_ms BIGINT NOT NULL, 
	part TEXT NOT NULL, 
	tray TEXT NOT NULL, 
	batch TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	machine TEXT NOT NULL, 
	product TEXT NOT NULL, 
	station TEXT NOT NULL, 
	rules_version TEXT NOT NULL, 
	downgraded BOOLEAN NOT NULL, 
	deciding INTEGER NOT NULL, 
	defects JSON NOT NULL, 
	grade TEXT, 
	rule TEXT, 
	picked TEXT, 
	queue TEXT, 
	decision TEXT, 
	uncounted BIGINT, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "records" VALUES(1,1798949121374,1798949151374,96,'P1','','B1','pass','','gears','station','394a95ac6974',1,0,'["spot"]','A','a small spot','downgraded',NULL,'pass',NULL,'Looks like spot.; grade A by the rule ''a small spot''');
CREATE TABLE rule_sets (
	version TEXT NOT NULL, 
	rules JSON NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "rule_sets" VALUES('394a95ac6974','{"grades": ["AA", "A", "B", "C", "reject"], "lowest_pass": "B", "rules": [{"name": "a small spot", "grade": "A", "defect": "spot", "max_area": 50}, {"name": "several spots", "grade": "B", "defect": "spot", "min_count": 3, "max_area": 50}, {"name": "a short scratch", "grade": "C", "defect": "scratch", "max_area": 100}]}');
CREATE TABLE shots (
	record_id BIGINT NOT NULL, 
	position INTEGER NOT NULL, 
	station TEXT NOT NULL, 
	request_id TEXT, 
	digest TEXT, 
	photo_id BIGINT, 
	left_pending BOOLEAN NOT NULL, 
	result JSON NOT NULL, 
	PRIMARY KEY (record_id, position)
);
INSERT INTO "shots" VALUES(1,0,'station','1','e27eb22ac54b3f3d7f40937405fbce73',1,0,'{"view": "", "image": "photo", "verdict": "fail", "reason": "Looks like spot.", "prediction": {"image": "photo", "verdict": "fail", "reason": "Looks like spot.", "label": "spot", "scores": {"good": 0.005, "scratch": 0.005, "spot": 0.99}, "regions": [{"box": [4, 4, 8, 8], "area": 9, "score": 0.9, "label": null}]}, "measures": [], "unsure": false, "model_version": "model", "gauge_version": null}');
CREATE TABLE staged (
	photo_id BIGINT NOT NULL, 
	station TEXT NOT NULL, 
	PRIMARY KEY (photo_id)
);
CREATE TABLE state (
	"key" TEXT NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "state" VALUES('rungearsstation','{"run": 0}');
INSERT INTO "state" VALUES('seengears','{"parts": 1}');
INSERT INTO "state" VALUES('seen bystation','{"host": "", "time": 1798949121922}');
CREATE TABLE tallies (
	span TEXT NOT NULL, 
	batch TEXT NOT NULL, 
	slot BIGINT NOT NULL, 
	station TEXT NOT NULL, 
	product TEXT NOT NULL, 
	machine TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	grade TEXT NOT NULL, 
	defects TEXT NOT NULL, 
	parts BIGINT NOT NULL, 
	downgraded BIGINT NOT NULL, 
	PRIMARY KEY (span, batch, slot, station, product, machine, verdict, grade, defects)
)
 WITHOUT ROWID

;
INSERT INTO "tallies" VALUES('batch','B1',0,'station','gears','','pass','A','["spot"]',1,1);
INSERT INTO "tallies" VALUES('day','',1798934400000,'station','gears','','pass','A','["spot"]',1,1);
INSERT INTO "tallies" VALUES('hour','',1798948800000,'station','gears','','pass','A','["spot"]',1,1);
CREATE TABLE teaching (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	product TEXT NOT NULL, 
	"view" TEXT NOT NULL, 
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	added_by TEXT NOT NULL, 
	label TEXT, 
	value FLOAT, 
	content BLOB NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE tokens (
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	expires BIGINT, 
	PRIMARY KEY (digest)
);
CREATE TABLE users (
	name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "users" VALUES('Ann','admin','scrypt$e072420f8f07ebeda3d28decdb2bb440$7bbdf1914ea4b44f07f3ff0bd468141049ec05b872ebf8f08501a6ad2674d8e25afff5a8a76557f1aa2bd8736da0346f9e11f117a5ac7b4689e769bf3c0ccedc');
CREATE INDEX alarms_key ON alarms ("key");
CREATE UNIQUE INDEX alarms_lasting ON alarms ("key") WHERE cleared IS NULL;
CREATE INDEX alarms_open ON alarms (time) WHERE acknowledged IS NULL;
CREATE INDEX batches_ended ON batches (ended);
CREATE INDEX outbox_sink ON outbox (station, sink, id);
CREATE INDEX records_batch ON records (batch, time, verdict, machine, product, station);
CREATE INDEX records_decided_in_batch ON records (batch, verdict, decision) WHERE decision IS NOT NULL;
CREATE INDEX records_decision ON records (picked, time, decision, product) WHERE decision IS NOT NULL;
CREATE INDEX records_machine ON records (machine, time, verdict, product, station);
CREATE INDEX records_part ON records (part, time);
CREATE INDEX records_product ON records (product, time, verdict, machine, station);
CREATE INDEX records_queue ON records (queue, time) WHERE queue IS NOT NULL;
CREATE INDEX records_station ON records (station, time, verdict, machine, product);
CREATE INDEX records_time ON records (time);
CREATE INDEX records_tray ON records (tray, time);
CREATE INDEX records_uncounted ON records (station, uncounted) WHERE uncounted IS NOT NULL;
CREATE INDEX records_verdict ON records (verdict, time, machine, product, station);
CREATE UNIQUE INDEX shots_request ON shots (station, request_id) WHERE request_id IS NOT NULL;
CREATE UNIQUE INDEX teaching_photo ON teaching (product, "view", digest);
COMMIT;
