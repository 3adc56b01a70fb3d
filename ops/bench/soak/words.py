"""Every response, result and message is a token that is made once, so a log shows which attempt a run went on from."""

import hashlib
import json
import re
import secrets

TOKEN = re.compile(r"said[0-9a-f]{12}")


def new_token(chance=None):
    return "said" + (chance.randbytes(6).hex() if chance else secrets.token_hex(6))


def tokens_in(value, role):
    """Those that follow the word `answer`, `result` or `message`, whatever a framework has wrapped around them."""
    return re.findall(rf"{role} ({TOKEN.pattern})", value if isinstance(value, str) else json.dumps(value))


def answer_in(value):
    return next(reversed(tokens_in(value, "answer")), None)


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]
