"""The model hears each message once, and a reader gets the text that the run went on from."""

from collections import Counter

from ..evidence import grouped

_UNKNOWN = object()


def misheard(evidence):
    """A conversation is a thread's runs in order, or one run. A prompt is heard as its script's label."""
    requests, last = grouped(evidence.of("request"), "label"), evidence.last_requests()
    messages, runs = grouped(evidence.of("message"), "label"), evidence.runs_by_label()
    for conversation in _conversations(evidence):
        prompts, due, answer = [], set(), None
        for label in conversation:
            prompts.append(label)
            sent = {message["token"] for message in messages.get((label,), []) if message["accepted"]}
            due.add(label)
            for request in requests.get((label,), []):
                needed = due | sent if request is last.get(label) else due
                if flaw := _flaw(request, prompts, needed, due | sent, answer):
                    yield f"in round {request['turn']}, {label} {flaw}"
                    break
            due, answer = due | sent, runs[label]["output"] if label in last else _UNKNOWN


def _conversations(evidence):
    for (thread,), agents in grouped(evidence.of("agent"), "thread").items():
        labels = [agent["label"] for agent in agents]
        yield from [labels] if thread else ([label] for label in labels)


def _flaw(request, prompts, needed, allowed, answer):
    heard = Counter(request["heard"])
    if twice := [each for each, times in heard.items() if times > 1]:
        return f"heard {twice} more than once"
    if unheard := needed - heard.keys():
        return f"had not heard {sorted(unheard)}"
    if foreign := heard.keys() - allowed:
        return f"heard {sorted(foreign)}, which it had not accepted"
    if [each for each in heard if each in prompts] != prompts:
        return f"heard its thread's messages as {request['heard']}"
    if answer not in (request["before"], _UNKNOWN):
        return f"went on from {request['before']}, and not from {answer}"
    return None


def wrong_streams(evidence):
    events, runs, last = grouped(evidence.events, "run"), evidence.runs_by_label(), evidence.last_requests()
    for label in (agent["label"] for agent in evidence.of("agent") if agent["stream"] and agent["label"] in last):
        said = "".join(f"answer {token}" for token in (*last[label]["said"], last[label]["token"]))
        if (text := _standing_text(events.get((runs[label]["id"],), []))) != said:
            yield f"the deltas of {label} add up to {text!r}, and its model said {said!r}"
    read = {note["label"]: note["events"] for note in evidence.of("read")}
    for label in (note["label"] for note in evidence.of("following") if note["label"] in last):
        stored = [[it["seq"], it["type"], it["data"].get("text")] for it in events.get((runs[label]["id"],), [])]
        if read.get(label) != stored:
            yield f"the reader of {label} {'got other events than are stored' if label in read else 'never finished'}"


def _standing_text(events):
    deltas = []
    for event in events:
        draft = [event["data"].get(field) for field in ("turn", "attempt", "step")]
        if event["type"] == "text.delta":
            deltas.append((draft, event["data"]["text"]))
        elif event["type"] == "text.void":
            deltas = [delta for delta in deltas if delta[0] != draft]
    return "".join(text for _, text in deltas)
