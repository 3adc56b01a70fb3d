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
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',1,1.7982295536510050297e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',1,1.79822955366001725197e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fd7c359013679812397240',1,1.79822955366098284719e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fe744b9e434eb1dc3a885c',1,1.79822955366198873519e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',1,1.79822955368898510929e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',2,1798229553.97802,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',3,1798229553.97802,'tool.called','{"turn":1,"call":"0","tool":"work","args":"{\"label\":\"ééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé…"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',4,1.79822955400698781015e+09,'tool.finished','{"turn":1,"call":"0","tool":"work","ending":"returned","seconds":0.001}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',5,1.79822955404899120336e+09,'turn.finished','{"step":0,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',2,1.79822955418900251381e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',3,1.79822955419399142266e+09,'tool.called','{"turn":1,"call":"0","tool":"count","args":"{\"label\":\"counted\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',4,1.79822955426500296596e+09,'tool.finished','{"turn":1,"call":"0","tool":"count","ending":"returned","seconds":0.06}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',5,1.79822955428898191457e+09,'turn.finished','{"step":0,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fd7c359013679812397240',2,1.79822955442098665231e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fd7c359013679812397240',3,1.79822955442098665231e+09,'tool.called','{"turn":1,"call":"0","tool":"nap","args":"{\"label\":\"nap\",\"seconds\":3600}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fd7c359013679812397240',4,1.79822955445598959929e+09,'request.opened','{"request":"ff0855952a","kind":"sleep","tool":"nap","until":"2026-12-25T21:12:34.454018+00:00"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fd7c359013679812397240',5,1.79822955450700521472e+09,'turn.finished','{"step":0,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fe744b9e434eb1dc3a885c',2,1.79822955462199163441e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fe744b9e434eb1dc3a885c',3,1.79822955462199163441e+09,'tool.called','{"turn":1,"call":"0","tool":"delegate","args":"{\"label\":\"parent\",\"prompts\":[\"{\\\"turns\\\": [[{\\\"tool\\\": \\\"guarded\\\", \\\"arguments\\\": {\\\"label\\\": \\\"child\\\"}}]], \\\"name\\\": \\\"child\\\"}\"]}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed575c97e6daa0593b6a77f300b',1,1.79822955465900611877e+09,'run.created','{"name":"scripted","kind":"agent"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fe744b9e434eb1dc3a885c',4,1.79822955468801403038e+09,'child.started','{"child_id":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b","name":"scripted"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fe744b9e434eb1dc3a885c',5,1.79822955468801403038e+09,'request.opened','{"request":"3a0bb7fc26","kind":"child","tool":"delegate","child_id":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fe744b9e434eb1dc3a885c',6,1.79822955470599842075e+09,'turn.finished','{"step":0,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',2,1.79822955480300045007e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',3,1.79822955480300045007e+09,'tool.called','{"turn":1,"call":"0","tool":"work","args":"{\"label\":\"stored\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',4,1.7982295548250079155e+09,'tool.finished','{"turn":1,"call":"0","tool":"work","ending":"returned","seconds":0.006}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',5,1.79822955483397984503e+09,'run.recovered','{"step":0,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',6,1.79822955484299206729e+09,'run.paused','{}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',6,1.79822955494498300547e+09,'model.responded','{"turn":2,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null,"text":"done"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',7,1.79822955498300337791e+09,'turn.finished','{"step":1,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',8,1.79822955498300337791e+09,'run.completed','{}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',6,1.79822955515101695058e+09,'model.responded','{"turn":2,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',7,1.79822955515101695058e+09,'tool.called','{"turn":2,"call":"0","tool":"work","args":"{\"label\":\"done\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',8,1.79822955515101695058e+09,'tool.called','{"turn":2,"call":"1","tool":"guarded","args":"{\"label\":\"asked\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',9,1.79822955516099476811e+09,'tool.finished','{"turn":2,"call":"0","tool":"work","ending":"returned","seconds":0.001}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',10,1.79822955517000699038e+09,'request.opened','{"request":"567c56ca55","kind":"approval","tool":"guarded"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed571fb7ec1b5d067f33965eba1',11,1.79822955517901921277e+09,'turn.finished','{"step":1,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed575c97e6daa0593b6a77f300b',2,1.79822955527799272531e+09,'model.responded','{"turn":1,"model":"scripted","input_tokens":100,"output_tokens":10,"usd":null}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed575c97e6daa0593b6a77f300b',3,1.79822955527799272531e+09,'tool.called','{"turn":1,"call":"0","tool":"guarded","args":"{\"label\":\"child\"}"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed575c97e6daa0593b6a77f300b',4,1.79822955528599929802e+09,'request.opened','{"request":"4dd538a025","kind":"approval","tool":"guarded"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed575c97e6daa0593b6a77f300b',5,1.79822955529899454118e+09,'turn.finished','{"step":0,"worker":"stepper:b29df0"}');
INSERT INTO "turnkeeper_events" VALUES('01a2aed5720b7099b34fd053be04016a',7,1.79822955531899023049e+09,'run.resumed','{}');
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
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','input','{"prompt":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\"}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','input','{"prompt":"{\"turns\": [[{\"tool\": \"count\", \"arguments\": {\"label\": \"counted\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"done\"}}, {\"tool\": \"guarded\", \"arguments\": {\"label\": \"asked\"}}], [{\"tool\": \"count\", \"arguments\": {\"label\": \"again\"}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fd7c359013679812397240','input','{"prompt":"{\"turns\": [[{\"tool\": \"nap\", \"arguments\": {\"label\": \"nap\", \"seconds\": 3600}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fe744b9e434eb1dc3a885c','input','{"prompt":"{\"turns\": [[{\"tool\": \"delegate\", \"arguments\": {\"label\": \"parent\", \"prompts\": [\"{\\\"turns\\\": [[{\\\"tool\\\": \\\"guarded\\\", \\\"arguments\\\": {\\\"label\\\": \\\"child\\\"}}]], \\\"name\\\": \\\"child\\\"}\"]}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed5720b7099b34fd053be04016a','input','{"prompt":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"stored\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"next\"}}]], \"name\": \"\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','shared/7f170be1966e0ff9a1d29c4ed3a9d926','[{"content":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\\u00e9\"}}]], \"name\": \"\"}","timestamp":"2026-12-25T20:12:33.890424Z","part_kind":"user-prompt"}]');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','message/0','{"parts":{"record":"shared/7f170be1966e0ff9a1d29c4ed3a9d926"},"timestamp":"2026-12-25T20:12:33.895099Z","kind":"request","run_id":"01a2aed5-71bc-70fa-b13b-2b21cbcb2bf6","conversation_id":"01a2aed5-72ca-7646-9f5a-03baf03aeac3","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','shared/1f464ef8c7007d35ae86d539db152686','[{"tool_name":"work","args":{"label":"éééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé"},"tool_call_id":"call_0","part_kind":"tool-call"}]');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','message/1','{"parts":{"record":"shared/1f464ef8c7007d35ae86d539db152686"},"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:33.918326Z","request_timestamp":"2026-12-25T20:12:33.917557Z","duration":"PT0.000821S","kind":"response","run_id":"01a2aed5-71bc-70fa-b13b-2b21cbcb2bf6","conversation_id":"01a2aed5-72ca-7646-9f5a-03baf03aeac3","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','shared/08f9ba1b7c415523c3b41f59afb37001','[{"tool_name":"work","content":"éééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééééé ok","tool_call_id":"call_0","timestamp":"2026-12-25T20:12:34.017380Z","outcome":"success","part_kind":"tool-return"}]');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','turn/1','{"history":[[0,2]],"next_message":2,"fingerprint":"5431a47369b6","request":{"parts":{"record":"shared/08f9ba1b7c415523c3b41f59afb37001"},"kind":"request","state":"complete"},"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]}}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"count\", \"arguments\": {\"label\": \"counted\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"done\"}}, {\"tool\": \"guarded\", \"arguments\": {\"label\": \"asked\"}}], [{\"tool\": \"count\", \"arguments\": {\"label\": \"again\"}}]], \"name\": \"\"}","timestamp":"2026-12-25T20:12:34.115998Z","part_kind":"user-prompt"}],"timestamp":"2026-12-25T20:12:34.133429Z","kind":"request","run_id":"01a2aed5-71fb-7ec1-b5d0-67f33965eba1","conversation_id":"01a2aed5-73b4-7149-a47a-c4a177133a32","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','message/1','{"parts":[{"tool_name":"count","args":{"label":"counted"},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:34.171419Z","request_timestamp":"2026-12-25T20:12:34.165399Z","duration":"PT0.00609S","kind":"response","run_id":"01a2aed5-71fb-7ec1-b5d0-67f33965eba1","conversation_id":"01a2aed5-73b4-7149-a47a-c4a177133a32","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','turn/1','{"history":[[0,2]],"next_message":2,"fingerprint":"3c5e8e23e7b1","request":{"parts":[{"tool_name":"count","content":1,"tool_call_id":"call_0","timestamp":"2026-12-25T20:12:34.273329Z","outcome":"success","part_kind":"tool-return"}],"kind":"request","state":"complete"},"state":{"count":1},"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]}}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fd7c359013679812397240','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"nap\", \"arguments\": {\"label\": \"nap\", \"seconds\": 3600}}]], \"name\": \"\"}","timestamp":"2026-12-25T20:12:34.347789Z","part_kind":"user-prompt"}],"timestamp":"2026-12-25T20:12:34.360837Z","kind":"request","run_id":"01a2aed5-71fd-7c35-9013-679812397240","conversation_id":"01a2aed5-74a2-7539-bd9f-507c9ba789f6","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fd7c359013679812397240','message/1','{"parts":[{"tool_name":"nap","args":{"label":"nap","seconds":3600},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:34.395685Z","request_timestamp":"2026-12-25T20:12:34.394645Z","duration":"PT0.001116S","kind":"response","run_id":"01a2aed5-71fd-7c35-9013-679812397240","conversation_id":"01a2aed5-74a2-7539-bd9f-507c9ba789f6","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fd7c359013679812397240','call/0/de1861b926a50429','{"mark":"f18dc55da6c3945d","order":1}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fe744b9e434eb1dc3a885c','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"delegate\", \"arguments\": {\"label\": \"parent\", \"prompts\": [\"{\\\"turns\\\": [[{\\\"tool\\\": \\\"guarded\\\", \\\"arguments\\\": {\\\"label\\\": \\\"child\\\"}}]], \\\"name\\\": \\\"child\\\"}\"]}}]], \"name\": \"\"}","timestamp":"2026-12-25T20:12:34.570306Z","part_kind":"user-prompt"}],"timestamp":"2026-12-25T20:12:34.570997Z","kind":"request","run_id":"01a2aed5-71fe-744b-9e43-4eb1dc3a885c","conversation_id":"01a2aed5-7574-71cd-9c56-0f543dd5fa8e","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fe744b9e434eb1dc3a885c','message/1','{"parts":[{"tool_name":"delegate","args":{"label":"parent","prompts":["{\"turns\": [[{\"tool\": \"guarded\", \"arguments\": {\"label\": \"child\"}}]], \"name\": \"child\"}"]},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:34.595033Z","request_timestamp":"2026-12-25T20:12:34.594365Z","duration":"PT0.005405S","kind":"response","run_id":"01a2aed5-71fe-744b-9e43-4eb1dc3a885c","conversation_id":"01a2aed5-7574-71cd-9c56-0f543dd5fa8e","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fe744b9e434eb1dc3a885c','call/0/2b55bf8a1dca4cb8','{"mark":"ca40400d4eb30f92","order":2,"child":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed575c97e6daa0593b6a77f300b','input','{"prompt":"{\"turns\": [[{\"tool\": \"guarded\", \"arguments\": {\"label\": \"child\"}}]], \"name\": \"child\"}"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed5720b7099b34fd053be04016a','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"work\", \"arguments\": {\"label\": \"stored\"}}], [{\"tool\": \"work\", \"arguments\": {\"label\": \"next\"}}]], \"name\": \"\"}","timestamp":"2026-12-25T20:12:34.769232Z","part_kind":"user-prompt"}],"timestamp":"2026-12-25T20:12:34.769903Z","kind":"request","run_id":"01a2aed5-720b-7099-b34f-d053be04016a","conversation_id":"01a2aed5-763f-7369-affe-78fb7acf1a29","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed5720b7099b34fd053be04016a','message/1','{"parts":[{"tool_name":"work","args":{"label":"stored"},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:34.790595Z","request_timestamp":"2026-12-25T20:12:34.789853Z","duration":"PT0.000798S","kind":"response","run_id":"01a2aed5-720b-7099-b34f-d053be04016a","conversation_id":"01a2aed5-763f-7369-affe-78fb7acf1a29","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed5720b7099b34fd053be04016a','call/0','{"result":{"ending":"returned","value":"stored ok"},"order":1}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','message/2','{"parts":{"record":"shared/08f9ba1b7c415523c3b41f59afb37001"},"timestamp":"2026-12-25T20:12:34.903029Z","kind":"request","run_id":"01a2aed5-71bc-70fa-b13b-2b21cbcb2bf6","conversation_id":"01a2aed5-72ca-7646-9f5a-03baf03aeac3","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','message/3','{"parts":[{"content":"done","part_kind":"text"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:34.932585Z","request_timestamp":"2026-12-25T20:12:34.918588Z","duration":"PT0.01407S","kind":"response","run_id":"01a2aed5-71bc-70fa-b13b-2b21cbcb2bf6","conversation_id":"01a2aed5-72ca-7646-9f5a-03baf03aeac3","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6','turn/2','{"history":[[0,4]],"next_message":4,"fingerprint":"5078c4df7dfb","agent":{"run_step":2,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]}}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','message/2','{"parts":[{"tool_name":"count","content":1,"tool_call_id":"call_0","timestamp":"2026-12-25T20:12:34.273329Z","outcome":"success","part_kind":"tool-return"}],"timestamp":"2026-12-25T20:12:35.135770Z","kind":"request","run_id":"01a2aed5-71fb-7ec1-b5d0-67f33965eba1","conversation_id":"01a2aed5-73b4-7149-a47a-c4a177133a32","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','message/3','{"parts":[{"tool_name":"work","args":{"label":"done"},"tool_call_id":"call_0","part_kind":"tool-call"},{"tool_name":"guarded","args":{"label":"asked"},"tool_call_id":"call_1","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:35.149217Z","request_timestamp":"2026-12-25T20:12:35.145486Z","duration":"PT0.003785S","kind":"response","run_id":"01a2aed5-71fb-7ec1-b5d0-67f33965eba1","conversation_id":"01a2aed5-73b4-7149-a47a-c4a177133a32","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed571fb7ec1b5d067f33965eba1','call/0','{"result":{"ending":"returned","value":"done ok"},"order":1}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed575c97e6daa0593b6a77f300b','message/0','{"parts":[{"content":"{\"turns\": [[{\"tool\": \"guarded\", \"arguments\": {\"label\": \"child\"}}]], \"name\": \"child\"}","timestamp":"2026-12-25T20:12:35.226992Z","part_kind":"user-prompt"}],"timestamp":"2026-12-25T20:12:35.227630Z","kind":"request","run_id":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b","conversation_id":"01a2aed5-7804-7638-9d00-23944ec7c84e","state":"complete"}');
INSERT INTO "turnkeeper_records" VALUES('01a2aed575c97e6daa0593b6a77f300b','message/1','{"parts":[{"tool_name":"guarded","args":{"label":"child"},"tool_call_id":"call_0","part_kind":"tool-call"}],"usage":{"input_tokens":100,"output_tokens":10},"model_name":"scripted","model_id":"function:scripted","timestamp":"2026-12-25T20:12:35.262728Z","request_timestamp":"2026-12-25T20:12:35.254359Z","duration":"PT0.00843S","kind":"response","run_id":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b","conversation_id":"01a2aed5-7804-7638-9d00-23944ec7c84e","state":"complete"}');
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
INSERT INTO "turnkeeper_runs" VALUES('01a2aed571bc70fab13b2b21cbcb2bf6',NULL,1.79822955363201498982e+09,1.79822955497399091721e+09,NULL,NULL,1.79822955497399091721e+09,2,5,2,0,0,0,8,0,2,0,0,0,'agent','scripted','','cf5fe4c67df7e5d7cecf5f4c6176670e','turnkeeper.agent.scripted','completed','2a4c2b4decdba358','[]','{"requests":2,"tool_calls":1,"input_tokens":200,"output_tokens":20,"unpriced_requests":2}','completed',NULL,'stepper:b29df0','{"history":[[0,4]],"next_message":4,"fingerprint":"5078c4df7dfb","unpriced":2,"agent":{"run_step":2,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2aed5-72ca-7646-9f5a-03baf03aeac3","usage":{"input_tokens":200,"output_tokens":20,"requests":2,"tool_calls":1}}','"done"',NULL,NULL,NULL,NULL,2.78935471000295365229e-01,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2aed571fb7ec1b5d067f33965eba1',NULL,1.79822955366001725197e+09,1.79822955517901897437e+09,NULL,NULL,NULL,2,7,1,0,0,0,11,0,2,0,0,0,'agent','scripted','','3e623ee0a7f4f037ddf9e5293503f71a','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"567c56ca55","kind":"approval","tool":"guarded","args":{"label":"asked"},"metadata":null,"run_id":"01a2aed5-71fb-7ec1-b5d0-67f33965eba1"}]','{"requests":2,"tool_calls":2,"input_tokens":200,"output_tokens":20,"unpriced_requests":2}','approval','"It waits for approval of \"guarded\": turnkeeper approve 01a2aed5-71fb-7ec1-b5d0-67f33965eba1 --request 567c56ca55"','stepper:b29df0','{"history":[[0,4]],"next_message":4,"fingerprint":"1bedd225838e","state":{"count":1},"unpriced":2,"agent":{"run_step":2,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2aed5-73b4-7149-a47a-c4a177133a32","usage":{"input_tokens":200,"output_tokens":20,"requests":2,"tool_calls":1}}',NULL,NULL,NULL,NULL,NULL,3.6589617299978272058e-01,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2aed571fd7c359013679812397240',NULL,1.79822955366098284719e+09,1.79822955448499798773e+09,1.79823315445401811594e+09,NULL,NULL,1,3,0,0,0,0,5,0,1,0,0,0,'agent','scripted','','27676626c32c7107c554b2aacaca9256','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"ff0855952a","kind":"sleep","tool":"nap","run_id":"01a2aed5-71fd-7c35-9013-679812397240","until":"2026-12-25T21:12:34.454018+00:00"}]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}','asleep','"It waits for the end of a sleep, at 2026-12-25T21:12:34.454018+00:00"','stepper:b29df0','{"history":[[0,2]],"next_message":2,"fingerprint":"2c221dc42b9e","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2aed5-74a2-7539-bd9f-507c9ba789f6","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,NULL,NULL,NULL,1.54232685999886598438e-01,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2aed571fe744b9e434eb1dc3a885c',NULL,1.79822955366198873519e+09,1.79822955529501199729e+09,NULL,NULL,NULL,1,3,0,0,0,0,6,0,1,0,0,0,'agent','scripted','','348cb2cc0da0a033ae7db4287fd193aa','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"3a0bb7fc26","kind":"child","tool":"delegate","child_id":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b","run_id":"01a2aed5-71fe-744b-9e43-4eb1dc3a885c"}]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}','parent','"It waits for the child 01a2aed5-75c9-7e6d-aa05-93b6a77f300b"','stepper:b29df0','{"history":[[0,2]],"next_message":2,"fingerprint":"4e217cf21740","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2aed5-7574-71cd-9c56-0f543dd5fa8e","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,NULL,NULL,NULL,1.69912738001585239544e-01,0,1,0,0,0,0,0,0,0,'{}','{"unpriced_requests":1,"input_tokens":100,"turns":1,"seconds":0.09955394600183354,"output_tokens":10,"requests":1}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2aed5720b7099b34fd053be04016a',NULL,1.79822955367598986626e+09,1.79822955531701898571e+09,1.79822955531701898571e+09,NULL,NULL,2,2,0,0,1,0,7,0,1,0,0,0,'agent','scripted','','3c6e87ff453be601812c0c781ae79f53','turnkeeper.agent.scripted','queued','2a4c2b4decdba358','[]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}','interrupted',NULL,'stepper:b29df0','{"history":[[0,2]],"next_message":2,"fingerprint":"186b490b96b8","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2aed5-763f-7369-affe-78fb7acf1a29","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,NULL,NULL,NULL,0.0,0,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
INSERT INTO "turnkeeper_runs" VALUES('01a2aed575c97e6daa0593b6a77f300b','01a2aed571fe744b9e434eb1dc3a885c',1.79822955465800023077e+09,1.79822955529501199729e+09,NULL,NULL,NULL,1,3,0,0,0,0,5,0,1,0,0,0,'agent','scripted','','f702ceaf1954513843e68ca792086330','turnkeeper.agent.scripted','waiting','2a4c2b4decdba358','[{"id":"4dd538a025","kind":"approval","tool":"guarded","args":{"label":"child"},"metadata":null,"run_id":"01a2aed5-75c9-7e6d-aa05-93b6a77f300b"}]','{"requests":1,"input_tokens":100,"output_tokens":10,"unpriced_requests":1}',NULL,'"It waits for approval of \"guarded\": turnkeeper approve 01a2aed5-75c9-7e6d-aa05-93b6a77f300b --request 4dd538a025"','stepper:b29df0','{"history":[[0,2]],"next_message":2,"fingerprint":"ed286d49f95a","unpriced":1,"agent":{"run_step":1,"established":[["block_the_loop","charge","collect","count","delegate","descend","fail","guarded","kill_the_process","listen","nap","outside","spin_off","step_by_step","unsafe_nap","work","work_in_thread"]]},"conversation":"01a2aed5-7804-7638-9d00-23944ec7c84e","usage":{"input_tokens":100,"output_tokens":10,"requests":1}}',NULL,NULL,'01a2aed571fe744b9e434eb1dc3a885c',NULL,NULL,9.95539460018335375934e-02,1,0,0,0,0,0,0,0,0,'{}','{}','[]','["agent:scripted","model:function:scripted","provider:function"]',0,0,NULL);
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
INSERT INTO "turnkeeper_workers" VALUES('stepper:b29df0','["turnkeeper.agent.scripted"]',16,0,1.79822955371099257471e+09,1.79822956371099257474e+09,'{"turnkeeper.agent.scripted":["model:function:scripted","provider:function"]}');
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
