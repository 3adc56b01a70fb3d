"""The dashboard in Chromium, mounted under a prefix. One browser serves each story, since its start is the cost."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from support.browser import button, chromium
from support.repos import SCRIPTED
from support.scripted import agent, call, script
from support.stepping import in_background
from support.waiting import results
from turnkeeper_workers.testing.stepper import Stepper

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def site(make_site, settings):
    return make_site(settings, prefix="/agents")


@pytest.fixture
def page(site):
    complaints, addresses = [], []
    with chromium() as browser:
        page = browser.new_page(reduced_motion="reduce")
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: addresses.append(request.url.partition("#")[0]))
        secret = site.token(name="grace")
        page.goto(f"{site.url}/login#token={secret}")
        expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
        yield page
    assert complaints == []
    assert all(address.startswith(f"{site.url}/") and secret not in address for address in addresses)


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    return page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_operator_watches_a_live_run_approves_its_call_and_cancels_another(site, settings, stepper, probe, page):
    def work(worker):
        """Playwright runs an event loop in this thread."""
        with in_background(worker.run):
            pass

    run = site.client.start("scripted", script([call("scan", gate="scan")], [call(MARKUP, "guarded")]))
    expect(page.locator("a.row")).to_have_text("scripted")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    status, timeline = page.locator("#status"), page.locator("#timeline")
    expect(status).to_have_text("queued")
    button(page, "Message").click()
    page.keyboard.type("Half a thou")

    with in_background(stepper.run):
        try:
            expect(timeline.locator(".tool")).to_contain_text("running")
            expect(timeline.locator(".turn")).to_contain_text("100 in, 10 out")
        finally:
            probe.open("scan")
    expect(page.locator(".request .arguments")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)
    page.keyboard.type("ght")
    expect(page.locator("dialog[open] textarea")).to_have_value("Half a thought")
    page.keyboard.press("Escape")

    button(page, "Approve").click()
    expect(timeline).to_contain_text("Approved by grace")
    with closing(Stepper([agent], settings)) as successor:
        work(successor)
        expect(status).to_have_text("completed")
        expect(timeline).to_contain_text("Handed over")
        assert results(run) == ["scan ok", f"{MARKUP} ok"]
        page.get_by_role("link", name="Conversation").click()
        expect(page.locator("#panel")).to_contain_text(f"{MARKUP} ok")

        other = site.client.start("scripted", script([call("pay", "guarded"), call("ship", "guarded")]))
        work(successor)
    assert fits_a_phone(page)
    page.get_by_role("link", name="Inbox").click()
    button(page, "Edit").first.click()
    page.get_by_label("Arguments, as JSON").first.fill('{"label": "pay less"}')
    button(page, "Approve with these").click()
    expect(page.locator(".request")).to_have_count(1)
    page.locator(".request header a").click()
    button(page, "Cancel").click()
    button(page, "Cancel the run").click()
    expect(status).to_have_text("cancelled")
    assert other.refresh().status == "cancelled"
    assert ["pay less" in event.data["args"] for event in other.events() if event.type == "request.answered"] == [True]

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    button(page, "Switch between light and dark").click()
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("body")).not_to_have_css("background-color", light)
    assert fits_a_phone(page)
    site.revoke_all()
    expect(page.get_by_role("heading", name="Log in to Turnkeeper")).to_be_visible()


def test_an_operator_reads_a_plans_graph_diff_logs_and_evidence_and_signs_it_off(site, yard, repo, page):
    def job(prompt, *more, **fields):
        return {"stages": [{"name": "build", "agent": "sh", "prompt": prompt}, *more, {"merge": True}], **fields}

    jobs = {
        "greet": job(f"echo '{MARKUP}' | tee README"),
        "ship": job("echo 1.0 > VERSION", {"name": "sign-off", "approval": "Ship it?"}, needs=["greet"]),
    }
    plan = {"version": 1, "repos": {"r": {"url": repo.url}}, "agents": {"sh": SCRIPTED}, "jobs": jobs}
    with in_background(lambda: yard.run(plan)) as started:
        page.goto(f"{site.url}/runs/{started.result().id}")

    expect(page.locator(".graph title")).to_have_text(["greet: completed", "ship: waiting"])
    expect(page.locator(".graph > path")).to_have_count(1)
    page.get_by_role("link", name="Changes", exact=True).click()
    expect(page.locator(".diff .removed")).to_have_text(["1-hello"])
    expect(page.locator(".diff .added")).to_have_text([f"1+{MARKUP}", "1+1.0"])
    assert fits_a_phone(page)
    page.get_by_role("link", name="Logs").click()
    expect(page.locator(".log").first).to_have_text(MARKUP)
    page.get_by_role("link", name="Evidence").click()
    button(page, "Approve").click()
    expect(page.locator(".request")).to_have_count(0)
    with in_background(lambda: yard.finish(started.result())):
        expect(page.locator("#panel summary", has_text="sign-off")).to_contain_text("grace")

    assert repo.read("VERSION") == "1.0"
