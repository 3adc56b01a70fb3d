BEGIN TRANSACTION;
CREATE TABLE turnkeeper_counters (
	name TEXT NOT NULL, 
	labels TEXT NOT NULL, 
	value FLOAT NOT NULL, 
	PRIMARY KEY (name, labels)
);
CREATE TABLE turnkeeper_events (
	run_id CHAR(32) NOT NULL, 
	seq INTEGER NOT NULL, 
	at FLOAT NOT NULL, 
	type TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (run_id, seq), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',1,1.79827249095301342006e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',1,1.79827249095401906961e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dca7fc8b9bed9699f89f42d',1,1.79827249095498466497e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcb7a949c9b666bc9265125',1,1.79827249095599055292e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',1,1.79827249095599055292e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',2,1.79827249101798987383e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',3,1.79827249101798987383e+09,'tool.called','{"turn":1,"call":"0","tool":"work","args":"{\"label\":\"ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé…"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',4,1.79827249102398443224e+09,'tool.finished','{"turn":1,"call":"0","tool":"work","ending":"returned","seconds":0.001}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',5,1.798272491030985117e+09,'turn.finished','{"step":0,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',2,1.79827249105299258229e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',3,1.79827249105299258229e+09,'tool.called','{"turn":1,"call":"0","tool":"count","args":"{\"label\":\"counted\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',4,1.79827249106900548931e+09,'tool.finished','{"turn":1,"call":"0","tool":"count","ending":"returned","seconds":0.011}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',5,1.79827249107500028611e+09,'turn.finished','{"step":0,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dca7fc8b9bed9699f89f42d',2,1.79827249109399032586e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dca7fc8b9bed9699f89f42d',3,1.79827249109399032586e+09,'tool.called','{"turn":1,"call":"0","tool":"nap","args":"{\"label\":\"nap\",\"seconds\":3600}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dca7fc8b9bed9699f89f42d',4,1.79827249109801340105e+09,'request.opened','{"request":"aa3300029e","kind":"sleep","tool":"nap","until":"2026-12-26T09:08:11.097008+00:00"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dca7fc8b9bed9699f89f42d',5,1.79827249111298036578e+09,'turn.finished','{"step":0,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcb7a949c9b666bc9265125',2,1.7982724911299989224e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcb7a949c9b666bc9265125',3,1.7982724911299989224e+09,'tool.called','{"turn":1,"call":"0","tool":"delegate","args":"{\"label\":\"parent\",\"prompts\":[\"{\\\"turns\\\": [[{\\\"tool\\\": \\\"guarded\\\", \\\"arguments\\\": {\\\"label\\\": \\\"child\\\"}}]], \\\"name\\\": \\\"child\\\"}\"]}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649e7e753a9e937674da0316d4',1,1.79827249113901114466e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcb7a949c9b666bc9265125',4,1.79827249114198827739e+09,'child.started','{"child_id":"01a2b164-9e7e-753a-9e93-7674da0316d4","name":"scripted"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcb7a949c9b666bc9265125',5,1.79827249114198827739e+09,'request.opened','{"request":"748e8ea832","kind":"child","tool":"delegate","child_id":"01a2b164-9e7e-753a-9e93-7674da0316d4"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcb7a949c9b666bc9265125',6,1.7982724911510004997e+09,'turn.finished','{"step":0,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',2,1.79827249116701340676e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',3,1.79827249116701340676e+09,'tool.called','{"turn":1,"call":"0","tool":"work","args":"{\"label\":\"stored\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',4,1.79827249116999053962e+09,'tool.finished','{"turn":1,"call":"0","tool":"work","ending":"returned","seconds":0.0}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',5,1.79827249117501974107e+09,'run.recovered','{"step":0,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',6,1.79827249117598533629e+09,'run.paused','{}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',6,1.79827249119899868967e+09,'model.responded','{"turn":2,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null,"text":"done"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',7,1.79827249120700502398e+09,'turn.finished','{"step":1,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dba78e9a53daaa25108bb6b',8,1.79827249120700502398e+09,'run.completed','{}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',6,1.7982724912729873657e+09,'model.responded','{"turn":2,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',7,1.7982724912729873657e+09,'tool.called','{"turn":2,"call":"0","tool":"work","args":"{\"label\":\"done\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',8,1.7982724912729873657e+09,'tool.called','{"turn":2,"call":"1","tool":"guarded","args":"{\"label\":\"asked\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',9,1.7982724912770106792e+09,'tool.finished','{"turn":2,"call":"0","tool":"work","ending":"returned","seconds":0.0}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',10,1.79827249127898216251e+09,'request.opened','{"request":"48d1eb63cd","kind":"approval","tool":"guarded"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dc97ad6bad459e7cd32f928',11,1.798272491283005476e+09,'turn.finished','{"step":1,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649e7e753a9e937674da0316d4',2,1.79827249129998397825e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649e7e753a9e937674da0316d4',3,1.79827249129998397825e+09,'tool.called','{"turn":1,"call":"0","tool":"guarded","args":"{\"label\":\"child\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649e7e753a9e937674da0316d4',4,1.79827249130199551575e+09,'request.opened','{"request":"aa1c85b913","kind":"approval","tool":"guarded"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649e7e753a9e937674da0316d4',5,1.79827249130400705339e+09,'turn.finished','{"step":0,"worker":"stepper:bdc9ce"}');
INSERT INTO "turnkeeper_events" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',7,1.79827249130698442461e+09,'run.resumed','{}');
CREATE TABLE turnkeeper_holds (
	run_id CHAR(32) NOT NULL, 
	name TEXT NOT NULL, 
	granted BOOLEAN NOT NULL, 
	capacity INTEGER, 
	hours TEXT, 
	rank INTEGER NOT NULL, 
	since FLOAT NOT NULL, 
	PRIMARY KEY (run_id, name), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnkeeper_hook_calls (
	run_id CHAR(32) NOT NULL, 
	seq INTEGER NOT NULL, 
	occasion TEXT NOT NULL, 
	status TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	task TEXT NOT NULL, 
	attempts INTEGER DEFAULT '0' NOT NULL, 
	due_at FLOAT NOT NULL, 
	PRIMARY KEY (run_id, seq, occasion), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnkeeper_hooks (
	queue TEXT NOT NULL, 
	occasion TEXT NOT NULL, 
	task TEXT NOT NULL, 
	PRIMARY KEY (queue, occasion)
);
CREATE TABLE turnkeeper_inbox (
	run_id CHAR(32) NOT NULL, 
	number INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	data TEXT NOT NULL, 
	PRIMARY KEY (run_id, number), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnkeeper_labels (
	run_id CHAR(32) NOT NULL, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (run_id, name), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnkeeper_leftovers (
	queue TEXT NOT NULL, 
	run_id CHAR(32) NOT NULL, 
	url TEXT NOT NULL, 
	remote TEXT NOT NULL, 
	at FLOAT NOT NULL, 
	PRIMARY KEY (queue, run_id)
);
CREATE TABLE turnkeeper_limits (
	subject TEXT NOT NULL, 
	concurrency INTEGER, 
	rate TEXT, 
	hours TEXT, 
	cooldown_until FLOAT, 
	next_at FLOAT, 
	PRIMARY KEY (subject)
);
CREATE TABLE turnkeeper_logs (
	run_id CHAR(32) NOT NULL, 
	start INTEGER NOT NULL, 
	stop INTEGER NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (run_id, start), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
CREATE TABLE turnkeeper_records (
	run_id CHAR(32) NOT NULL, 
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (run_id, name), 
	FOREIGN KEY(run_id) REFERENCES turnkeeper_runs (id) ON DELETE CASCADE
);
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','input','{"prompt":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\"}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','input','{"prompt":"{\"turns\": [[{\"tool\": \"count\", \"arguments\": {\"label\": \"counted\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"done\"}}, {\"tool\": \"guarded\", \"arguments\": {\"label\": \"asked\"}}], [{\"tool\": \"count\", \"arguments\": {\"label\": \"again\"}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dca7fc8b9bed9699f89f42d','input','{"prompt":"{\"turns\": [[{\"tool\": \"nap\", \"arguments\": {\"label\": \"nap\", \"seconds\": 3600}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcb7a949c9b666bc9265125','input','{"prompt":"{\"turns\": [[{\"tool\": \"delegate\", \"arguments\": {\"label\": \"parent\", \"prompts\": [\"{\\\"turns\\\": [[{\\\"tool\\\": \\\"guarded\\\", \\\"arguments\\\": {\\\"label\\\": \\\"child\\\"}}]], \\\"name\\\": \\\"child\\\"}\"]}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3','input','{"prompt":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"stored\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"next\"}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','shared/5b9b45b1ad65cc469e082f8c7db62c57','[{"content":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\"}}]], \"name\": \"\"}","timestamp":"2026-12-26T08:08:10.998615Z","part_kind":"user-prompt"}]');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','message/0','{"parts":{"record":"shared/5b9b45b1ad65cc469e082f8c7db62c57"},"timestamp":"2026-12-26T08:08:10.999877Z","kind":"request","run_id":"01a2b164-9dba-78e9-a53d-aaa25108bb6b","conversation_id":"01a2b164-9ded-71ca-897c-9e90adadf716","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','shared/1f464ef8c7007d35ae86d539db152686','[{"tool_name":"work","args":{"label":"éééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé"},"tool_call_id":"call_0","part_kind":"tool-call"}]');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','message/1','{"parts":{"record":"shared/1f464ef8c7007d35ae86d539db152686"},"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.006134Z","request_timestamp":"2026-12-26T08:08:11.005202Z","duration":"PT0.000993S","kind":"response","run_id":"01a2b164-9dba-78e9-a53d-aaa25108bb6b","conversation_id":"01a2b164-9ded-71ca-897c-9e90adadf716","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','shared/c488fbfeda538f4e85d55a2df8aeb669','[{"tool_name":"work","content":"éééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé ok","tool_call_id":"call_0","timestamp":"2026-12-26T08:08:11.025882Z","outcome":"success","part_kind":"tool-return"}]');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','turn/1','{"history":[[0,2]],"next_message":2,"fingerprint":"88b5b0bfd6d8","request":{"parts":{"record":"shared/c488fbfeda538f4e85d55a2df8aeb669"},"kind":"request","state":"complete"},"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]}}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"count\", \"arguments\": {\"label\": \"counted\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"done\"}}, {\"tool\": \"guarded\", \"arguments\": {\"label\": \"asked\"}}], [{\"tool\": \"count\", \"arguments\": {\"label\": \"again\"}}]], \"name\": \"\"}","timestamp":"2026-12-26T08:08:11.046868Z","part_kind":"user-prompt"}],"timestamp":"2026-12-26T08:08:11.047596Z","kind":"request","run_id":"01a2b164-9dc9-7ad6-bad4-59e7cd32f928","conversation_id":"01a2b164-9e23-738a-8439-2d3f2d622057","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','message/1','{"parts":[{"tool_name":"count","args":{"label":"counted"},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.050907Z","request_timestamp":"2026-12-26T08:08:11.050381Z","duration":"PT0.000568S","kind":"response","run_id":"01a2b164-9dc9-7ad6-bad4-59e7cd32f928","conversation_id":"01a2b164-9e23-738a-8439-2d3f2d622057","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','turn/1','{"history":[[0,2]],"next_message":2,"fingerprint":"7c98d3a5cf9c","request":{"parts":[{"tool_name":"count","content":1,"tool_call_id":"call_0","timestamp":"2026-12-26T08:08:11.069950Z","outcome":"success","part_kind":"tool-return"}],"kind":"request","state":"complete"},"state":{"count":1},"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]}}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dca7fc8b9bed9699f89f42d','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"nap\", \"arguments\": {\"label\": \"nap\", \"seconds\": 3600}}]], \"name\": \"\"}","timestamp":"2026-12-26T08:08:11.086398Z","part_kind":"user-prompt"}],"timestamp":"2026-12-26T08:08:11.086838Z","kind":"request","run_id":"01a2b164-9dca-7fc8-b9be-d9699f89f42d","conversation_id":"01a2b164-9e4b-7407-af4a-74d79eaf0c8a","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dca7fc8b9bed9699f89f42d','message/1','{"parts":[{"tool_name":"nap","args":{"label":"nap","seconds":3600},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.091667Z","request_timestamp":"2026-12-26T08:08:11.091036Z","duration":"PT0.000683S","kind":"response","run_id":"01a2b164-9dca-7fc8-b9be-d9699f89f42d","conversation_id":"01a2b164-9e4b-7407-af4a-74d79eaf0c8a","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dca7fc8b9bed9699f89f42d','call/0/de1861b926a50429','{"mark":"f18dc55da6c3945d","order":1}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcb7a949c9b666bc9265125','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"delegate\", \"arguments\": {\"label\": \"parent\", \"prompts\": [\"{\\\"turns\\\": [[{\\\"tool\\\": \\\"guarded\\\", \\\"arguments\\\": {\\\"label\\\": \\\"child\\\"}}]], \\\"name\\\": \\\"child\\\"}\"]}}]], \"name\": \"\"}","timestamp":"2026-12-26T08:08:11.122262Z","part_kind":"user-prompt"}],"timestamp":"2026-12-26T08:08:11.122674Z","kind":"request","run_id":"01a2b164-9dcb-7a94-9c9b-666bc9265125","conversation_id":"01a2b164-9e6f-73ad-a496-6d5d4e38e511","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcb7a949c9b666bc9265125','message/1','{"parts":[{"tool_name":"delegate","args":{"label":"parent","prompts":["{\"turns\": [[{\"tool\": \"guarded\", \"arguments\": {\"label\": \"child\"}}]], \"name\": \"child\"}"]},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.127930Z","request_timestamp":"2026-12-26T08:08:11.127258Z","duration":"PT0.000729S","kind":"response","run_id":"01a2b164-9dcb-7a94-9c9b-666bc9265125","conversation_id":"01a2b164-9e6f-73ad-a496-6d5d4e38e511","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcb7a949c9b666bc9265125','call/0/2b55bf8a1dca4cb8','{"mark":"ca40400d4eb30f92","order":2,"child":"01a2b164-9e7e-753a-9e93-7674da0316d4"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649e7e753a9e937674da0316d4','input','{"prompt":"{\"turns\": [[{\"tool\": \"guarded\", \"arguments\": {\"label\": \"child\"}}]], \"name\": \"child\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"stored\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"next\"}}]], \"name\": \"\"}","timestamp":"2026-12-26T08:08:11.161136Z","part_kind":"user-prompt"}],"timestamp":"2026-12-26T08:08:11.161539Z","kind":"request","run_id":"01a2b164-9dcc-71c2-8c01-cff72fd6fdf3","conversation_id":"01a2b164-9e96-740b-aed9-0a8d0d60c68f","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3','message/1','{"parts":[{"tool_name":"work","args":{"label":"stored"},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.165528Z","request_timestamp":"2026-12-26T08:08:11.164933Z","duration":"PT0.000628S","kind":"response","run_id":"01a2b164-9dcc-71c2-8c01-cff72fd6fdf3","conversation_id":"01a2b164-9e96-740b-aed9-0a8d0d60c68f","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3','call/0','{"result":{"ending":"returned","value":"stored ok"},"order":1}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','message/2','{"parts":{"record":"shared/c488fbfeda538f4e85d55a2df8aeb669"},"timestamp":"2026-12-26T08:08:11.191573Z","kind":"request","run_id":"01a2b164-9dba-78e9-a53d-aaa25108bb6b","conversation_id":"01a2b164-9ded-71ca-897c-9e90adadf716","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','message/3','{"parts":[{"content":"done","part_kind":"text"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.196795Z","request_timestamp":"2026-12-26T08:08:11.196156Z","duration":"PT0.000686S","kind":"response","run_id":"01a2b164-9dba-78e9-a53d-aaa25108bb6b","conversation_id":"01a2b164-9ded-71ca-897c-9e90adadf716","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dba78e9a53daaa25108bb6b','turn/2','{"history":[[0,4]],"next_message":4,"fingerprint":"e0948687b9f1","agent":{"run_step":2,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]}}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','message/2','{"parts":[{"tool_name":"count","content":1,"tool_call_id":"call_0","timestamp":"2026-12-26T08:08:11.069950Z","outcome":"success","part_kind":"tool-return"}],"timestamp":"2026-12-26T08:08:11.259440Z","kind":"request","run_id":"01a2b164-9dc9-7ad6-bad4-59e7cd32f928","conversation_id":"01a2b164-9e23-738a-8439-2d3f2d622057","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','message/3','{"parts":[{"tool_name":"work","args":{"label":"done"},"tool_call_id":"call_0","part_kind":"tool-call"},{"tool_name":"guarded","args":{"label":"asked"},"tool_call_id":"call_1","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.266896Z","request_timestamp":"2026-12-26T08:08:11.266212Z","duration":"PT0.002676S","kind":"response","run_id":"01a2b164-9dc9-7ad6-bad4-59e7cd32f928","conversation_id":"01a2b164-9e23-738a-8439-2d3f2d622057","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649dc97ad6bad459e7cd32f928','call/0','{"result":{"ending":"returned","value":"done ok"},"order":1}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649e7e753a9e937674da0316d4','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"guarded\", \"arguments\": {\"label\": \"child\"}}]], \"name\": \"child\"}","timestamp":"2026-12-26T08:08:11.293080Z","part_kind":"user-prompt"}],"timestamp":"2026-12-26T08:08:11.293370Z","kind":"request","run_id":"01a2b164-9e7e-753a-9e93-7674da0316d4","conversation_id":"01a2b164-9f1a-7727-bd93-0ed991d2daad","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2b1649e7e753a9e937674da0316d4','message/1','{"parts":[{"tool_name":"guarded","args":{"label":"child"},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-26T08:08:11.297780Z","request_timestamp":"2026-12-26T08:08:11.297257Z","duration":"PT0.000558S","kind":"response","run_id":"01a2b164-9e7e-753a-9e93-7674da0316d4","conversation_id":"01a2b164-9f1a-7727-bd93-0ed991d2daad","state":"complete"}');
CREATE TABLE turnkeeper_results (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	checksum TEXT NOT NULL, 
	at FLOAT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE turnkeeper_runs (
	id CHAR(32) NOT NULL, 
	parent_id CHAR(32), 
	created_at FLOAT NOT NULL, 
	updated_at FLOAT NOT NULL, 
	due_at FLOAT, 
	published_at FLOAT, 
	ended_at FLOAT, 
	epoch INTEGER DEFAULT '0' NOT NULL, 
	writes INTEGER DEFAULT '0' NOT NULL, 
	step INTEGER DEFAULT '0' NOT NULL, 
	retries INTEGER DEFAULT '0' NOT NULL, 
	deaths INTEGER DEFAULT '0' NOT NULL, 
	crashes INTEGER DEFAULT '0' NOT NULL, 
	seq INTEGER DEFAULT '0' NOT NULL, 
	mail INTEGER DEFAULT '0' NOT NULL, 
	turns INTEGER DEFAULT '0' NOT NULL, 
	cancel_requested BOOLEAN DEFAULT '0' NOT NULL, 
	pause_requested BOOLEAN DEFAULT '0' NOT NULL, 
	watched BOOLEAN DEFAULT '0' NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	status TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	waiting_for TEXT DEFAULT '[]' NOT NULL, 
	usage TEXT DEFAULT '{}' NOT NULL, 
	"key" TEXT, 
	reason TEXT, 
	worker TEXT, 
	checkpoint TEXT, 
	output TEXT, 
	error TEXT, root_id CHAR(32), deadline_at FLOAT, budget TEXT, seconds FLOAT DEFAULT '0' NOT NULL, depth INTEGER DEFAULT '0' NOT NULL, children INTEGER DEFAULT '0' NOT NULL, priority INTEGER DEFAULT '0' NOT NULL, reserved INTEGER DEFAULT '0' NOT NULL, detached BOOLEAN DEFAULT '0' NOT NULL, swept BOOLEAN DEFAULT '0' NOT NULL, limited BOOLEAN DEFAULT '0' NOT NULL, drafting BOOLEAN DEFAULT '0' NOT NULL, budgeted BOOLEAN DEFAULT '0' NOT NULL, labels TEXT DEFAULT '{}' NOT NULL, below TEXT DEFAULT '{}' NOT NULL, asked_subjects TEXT DEFAULT '[]' NOT NULL, subjects TEXT DEFAULT '[]' NOT NULL, pinned BOOLEAN DEFAULT '0' NOT NULL, holding BOOLEAN DEFAULT '0' NOT NULL, trace TEXT, 
	PRIMARY KEY (id), 
	CONSTRAINT turnkeeper_runs_ended CHECK ((status IN ('completed', 'failed', 'cancelled')) = (ended_at IS NOT NULL)), 
	CONSTRAINT turnkeeper_runs_published CHECK (status = 'queued' OR (status = 'running') = (published_at IS NOT NULL))
);
INSERT INTO "turnkeeper_runs" VALUES('01a2b1649dba78e9a53daaa25108bb6b',NULL,1.79827249094701862339e+09,1.79827249120398807531e+09,NULL,NULL,1.79827249120398807531e+09,2,5,2,0,0,0,8,0,2,0,0,0,'agent','scripted','','cf5fe4c67df7e5d7cecf5f4c6176670e','turnkeeper.agent.scripted','completed','2a4c2b4decdba358','[]','{"requests":2,"tool_calls":1,"input_tokens":200,"output_tokens":20,"unpriced_requests":2}','completed',NULL,'stepper:bdc9ce','{"history":[[0,4]],"next_message":4,"fingerprint":"e0948687b9f1","unpriced":2,"agent":{"run_step":2,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2b164-9ded-71ca-897c-9e90adadf716","usage":{"input_tokens":200,"output_tokens":20,"requests":2,"tool_calls":1}}','"done"',NULL,NULL,NULL,NULL,6.21075590006512356922e-02,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2b1649dc97ad6bad459e7cd32f928',NULL,1.79827249095401906961e+09,1798272491.282,NULL,NULL,NULL,2,7,1,0,0,0,11,0,2,0,0,0,'agent','scripted','','3e623ee0a7f4f037ddf9e5293503f71a','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"48d1eb63cd","kind":"approval","tool":"guarded","args":{"label":"asked"},"metadata":null,"run_id":"01a2b164-9dc9-7ad6-bad4-59e7cd32f928"}]','{"requests":2,"tool_calls":2,"input_tokens":200,"output_tokens":20,"unpriced_requests":2}','approval','"It waits for approval of \"guarded\": turnkeeper approve 01a2b164-9dc9-7ad6-bad4-59e7cd32f928 --request 48d1eb63cd"','stepper:bdc9ce','{"history":[[0,4]],"next_message":4,"fingerprint":"e20fa7e4b3c1","state":{"count":1},"unpriced":2,"agent":{"run_step":2,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2b164-9e23-738a-8439-2d3f2d622057","usage":{"input_tokens":200,"output_tokens":20,"requests":2,"tool_calls":1}}',NULL,NULL,NULL,NULL,NULL,9.25839749988881521858e-02,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2b1649dca7fc8b9bed9699f89f42d',NULL,1.79827249095498466497e+09,1.79827249110899710653e+09,1.79827609109700798989e+09,NULL,NULL,1,3,0,0,0,0,5,0,1,0,0,0,'agent','scripted','','27676626c32c7107c554b2aacaca9256','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"aa3300029e","kind":"sleep","tool":"nap","run_id":"01a2b164-9dca-7fc8-b9be-d9699f89f42d","until":"2026-12-26T09:08:11.097008+00:00"}]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}','asleep','"It waits for the end of a sleep, at 2026-12-26T09:08:11.097008+00:00"','stepper:bdc9ce','{"history":[[0,2]],"next_message":2,"fingerprint":"096e5552c6a6","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2b164-9e4b-7407-af4a-74d79eaf0c8a","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,NULL,NULL,NULL,2.60967419999360572546e-02,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2b1649dcb7a949c9b666bc9265125',NULL,1.79827249095498466497e+09,1.79827249130300092692e+09,NULL,NULL,NULL,1,3,0,0,0,0,6,0,1,0,0,0,'agent','scripted','','348cb2cc0da0a033ae7db4287fd193aa','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"748e8ea832","kind":"child","tool":"delegate","child_id":"01a2b164-9e7e-753a-9e93-7674da0316d4","run_id":"01a2b164-9dcb-7a94-9c9b-666bc9265125"}]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}','parent','"It waits for the child 01a2b164-9e7e-753a-9e93-7674da0316d4"','stepper:bdc9ce','{"history":[[0,2]],"next_message":2,"fingerprint":"252990858a6c","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2b164-9e6f-73ad-a496-6d5d4e38e511","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,NULL,NULL,NULL,3.19268160001229261979e-02,0,1,0,0,0,0,0,0,0,'{}','{"unpriced_requests":1,"seconds":0.01399715999923501,"turns":1,"requests":1,"output_tokens":10,"input_tokens":100}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2b1649dcc71c28c01cff72fd6fdf3',NULL,1.79827249095599055292e+09,1.79827249130601906777e+09,1.79827249130601906777e+09,NULL,NULL,2,2,0,0,1,0,7,0,1,0,0,0,'agent','scripted','','3c6e87ff453be601812c0c781ae79f53','turnkeeper.agent.scripted','queued','2a4c2b4decdba358','[]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}','interrupted',NULL,'stepper:bdc9ce','{"history":[[0,2]],"next_message":2,"fingerprint":"98134505ab03","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2b164-9e96-740b-aed9-0a8d0d60c68f","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,NULL,NULL,NULL,0.0,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2b1649e7e753a9e937674da0316d4','01a2b1649dcb7a949c9b666bc9265125',1.79827249113800525671e+09,1.79827249130300092692e+09,NULL,NULL,NULL,1,3,0,0,0,0,5,0,1,0,0,0,'agent','scripted','','f702ceaf1954513843e68ca792086330','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"aa1c85b913","kind":"approval","tool":"guarded","args":{"label":"child"},"metadata":null,"run_id":"01a2b164-9e7e-753a-9e93-7674da0316d4"}]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}',NULL,'"It waits for approval of \"guarded\": turnkeeper approve 01a2b164-9e7e-753a-9e93-7674da0316d4 --request aa1c85b913"','stepper:bdc9ce','{"history":[[0,2]],"next_message":2,"fingerprint":"a0dbe0c37a62","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2b164-9f1a-7727-bd93-0ed991d2daad","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,'01a2b1649dcb7a949c9b666bc9265125',NULL,NULL,1.39971599992350093089e-02,1,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
CREATE TABLE turnkeeper_schedules (
	name TEXT NOT NULL, 
	tick FLOAT, 
	run_id CHAR(32), 
	PRIMARY KEY (name)
);
CREATE TABLE turnkeeper_tokens (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	scopes TEXT NOT NULL, 
	tenant TEXT, 
	issued_by TEXT, 
	created_at FLOAT NOT NULL, 
	expires_at FLOAT, 
	PRIMARY KEY (id)
);
CREATE TABLE turnkeeper_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT turnkeeper_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "turnkeeper_version" VALUES('0004');
CREATE TABLE turnkeeper_workers (
	id TEXT NOT NULL, 
	queues TEXT NOT NULL, 
	slots INTEGER NOT NULL, 
	draining BOOLEAN NOT NULL, 
	started_at FLOAT NOT NULL, 
	expires_at FLOAT NOT NULL, subjects TEXT DEFAULT '{}' NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "turnkeeper_workers" VALUES('stepper:bdc9ce','["turnkeeper.agent.scripted"]',16,0,1.79827249096299123768e+09,1.79827250096299123762e+09,'{"turnkeeper.agent.scripted":["model:function:scripted","provider:function"]}');
CREATE INDEX turnkeeper_runs_created ON turnkeeper_runs (created_at, id);
CREATE UNIQUE INDEX turnkeeper_runs_key ON turnkeeper_runs (tenant, "key") WHERE key IS NOT NULL;
CREATE INDEX turnkeeper_runs_ready ON turnkeeper_runs (lane, due_at) WHERE status = 'queued' AND published_at IS NULL;
CREATE INDEX turnkeeper_runs_in_flight ON turnkeeper_runs (published_at) WHERE published_at IS NOT NULL;
CREATE INDEX turnkeeper_runs_timed ON turnkeeper_runs (due_at) WHERE status = 'waiting' AND due_at IS NOT NULL;
CREATE INDEX turnkeeper_runs_deadline ON turnkeeper_runs (deadline_at) WHERE deadline_at IS NOT NULL;
CREATE INDEX turnkeeper_runs_children ON turnkeeper_runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX turnkeeper_runs_queued_children ON turnkeeper_runs (due_at) WHERE parent_id IS NOT NULL AND status = 'queued';
CREATE INDEX turnkeeper_labels_value ON turnkeeper_labels (name, value);
CREATE INDEX turnkeeper_hook_calls_due ON turnkeeper_hook_calls (due_at);
CREATE INDEX turnkeeper_runs_pinned ON turnkeeper_runs (queue) WHERE pinned AND ended_at IS NULL;
CREATE INDEX turnkeeper_runs_past_jobs ON turnkeeper_runs (fingerprint, ended_at) WHERE kind = 'job' AND status = 'completed';
CREATE INDEX turnkeeper_holds_name ON turnkeeper_holds (name);
CREATE INDEX turnkeeper_results_name ON turnkeeper_results (name, at);
CREATE INDEX turnkeeper_runs_live ON turnkeeper_runs (created_at, id) WHERE ended_at IS NULL;
CREATE INDEX turnkeeper_runs_ended_by_status ON turnkeeper_runs (status, created_at, id) WHERE ended_at IS NOT NULL;
CREATE INDEX turnkeeper_runs_ended_by_name ON turnkeeper_runs (name, created_at, id) WHERE ended_at IS NOT NULL;
CREATE INDEX turnkeeper_runs_ended_by_tenant ON turnkeeper_runs (tenant, created_at, id) WHERE ended_at IS NOT NULL;
CREATE INDEX turnkeeper_runs_ended_roots ON turnkeeper_runs (ended_at) WHERE ended_at IS NOT NULL AND parent_id IS NULL;
CREATE UNIQUE INDEX turnkeeper_tokens_digest ON turnkeeper_tokens (digest);
COMMIT;
