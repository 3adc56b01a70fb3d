"""What people tell a job's agents, and what those ask."""

from __future__ import annotations

from turnkeeper.plans.states import Launch, Question
from turnkeeper_workers.coding.job.context import JobTurn
from turnkeeper_workers.engine.turn import Mail, actions


def read(job: JobTurn, mail: Mail) -> None:
    state, data = job.state, mail.data
    match mail.kind:
        case "question" if state.launch:
            state.questions[data["id"]] = Question(text=data["text"], timeout=data["timeout"])
        case "heard":
            number = state.answered.pop(data["id"], None)
            state.unread = [each for each in state.unread if each != number]
        case "message" | "answer":
            was_asked = state.questions.pop(data["request"], None)
            if mail.kind == "message" and data["text"]:
                state.unread.append(mail.number)
                state.answered |= {data["request"]: mail.number} if was_asked else {}


def put_to_a_person(job: JobTurn, launch: Launch) -> None:
    """Its process lives on meanwhile, and keeps no other job from working."""
    for question_id, question in job.state.questions.items():
        request = {"id": question_id, "kind": "message", "prompt": question.text, "timeout": question.timeout}
        job.changes.requests.append(request)
    if job.state.questions:
        job.changes.actions += [actions.release("plan:"), actions.release_of(launch.child, "agent:")]


def for_a_prompt(job: JobTurn, *, is_read: bool) -> str:
    """All that was said, since each launch of an agent begins with no memory."""
    mail = job.fleet.mail("message", "question")
    asked = {each.data["id"]: each.data["text"] for each in mail if each.kind == "question"}
    parts = []
    for data in (each.data for each in mail if each.kind == "message" and each.data["text"]):
        if question := asked.get(data["request"]):
            parts.append(f"## You asked\n{question}\n\n## {data['by']} answered\n{data['text']}")
        elif data.get("rework"):
            parts.append(f"## {data['by']} sent the work so far back, with this note\n{data['text']}")
        else:
            parts.append(f"## A message from {data['by']}\n{data['text']}")
    if is_read:
        job.state.unread = []
    return "".join(f"\n\n{part}" for part in parts)
