"""The example's one command, in Chromium, on PostgreSQL and Redis. The model is scripted, behind OpenAI's API."""

import os
import re
import signal
import socket

from playwright.sync_api import expect

from support.browser import button, chromium
from support.processes import ROOT
from support.provider import completion, halting, serving
from support.waiting import until


def scripted(probe):
    def respond(body):
        last = body["messages"][-1]
        probe.note("request", last["content"])
        if last["content"] == "Refund order 1":
            function = {"name": "refund", "arguments": '{"order": 1}'}
            return completion(
                {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}
            )
        if last["role"] == "tool":
            return completion({"role": "assistant", "content": "That is done."})
        text = f"{probe.requests[last['content']]}. try at {last['content']}"
        return halting(completion({"role": "assistant", "content": text})[2], lambda: probe.pass_gate(last["content"]))

    return respond


def is_listening(port):
    with socket.socket() as asking:
        return asking.connect_ex(("127.0.0.1", port)) == 0


def test_a_customer_chats_through_a_reload_a_crash_a_stop_and_an_approval(fleet, probe):
    def log_in(name, path):
        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}{path}")
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill("demo")
        button(page, "Log in").click()
        return page

    def say(text):
        page.get_by_label("Message").fill(text)
        button(page, "Send").click()

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with serving(scripted(probe)) as url, chromium() as browser:
        model = {"HELPDESK_MODEL": "openai-chat:scripted", "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "scripted"}
        example = fleet.spawn("python", ROOT / "examples/support_chat/start.py", str(port), **model)
        until(lambda: is_listening(port), "the site")
        page = log_in("ada", "/")
        said = page.locator("article p")
        say("Hello")
        expect(said).to_have_text(["Hello", "1."])
        page.reload()
        expect(said).to_have_text(["Hello", "1."])

        os.kill(int(re.search(r"kill -9 (\d+)", example.logs())[1]), signal.SIGKILL)
        expect(said).to_have_text(["Hello", "2."])
        probe.open("Hello")
        say("Wait")
        expect(said).to_have_text(so_far := ["Hello", "2. try at Hello", "Wait", "1."])
        button(page, "Stop").click()
        expect(page.get_by_text("Stopped")).to_be_visible()
        probe.open("Wait")

        say("Refund order 1")
        expect(page.get_by_text("A colleague has to approve this.")).to_be_visible()
        button(log_in("sam", "/staff/"), "Approve").click()
        expect(said).to_have_text(whole := [*so_far, "Refund order 1", "refund: Order 1 is refunded.", "That is done."])
        page.reload()
        expect(said).to_have_text(whole)

    stored = [part for message in fleet.client.thread_messages("support", tenant="ada") for part in message.parts]
    assert [getattr(part, "content", "call") for part in stored] == [
        *whole[:5],
        "call",
        "Order 1 is refunded.",
        whole[6],
    ]
    example.popen.terminate()
    assert example.wait() == 0
