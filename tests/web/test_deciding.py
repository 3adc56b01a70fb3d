"""What a person approves and types in a browser, on a desktop and on a phone. The model is scripted."""

import pytest
from playwright.sync_api import expect

from support.browser import PHONE, button, log_in, middle_of
from support.repos import MERGE, agent, plan
from support.scripted import call, script
from support.stepping import in_background

pytestmark = pytest.mark.parametrize("settings", ["embedded"], indirect=True)


def done(work):
    """Playwright runs an event loop in this thread."""
    with in_background(work) as future:
        return future.result()


def waiting(site, stepper, *labels, **options):
    runs = [site.client.start("scripted", script([call(label, "guarded")]), **options) for label in labels]
    done(stepper.run)
    return runs


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_a_second_click_and_a_click_beside_a_dialog_approve_nothing(site, stepper, browser, device):
    first, second = waiting(site, stepper, "first", "second")
    page = log_in(browser, site.url, site.token(), **device)
    page.goto(f"{site.url}/inbox")
    press, approve = page.touchscreen.tap if device else page.mouse.click, button(page, "Approve").first
    expect(approve).to_be_enabled()
    place = middle_of(approve)
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 1)

    press(*place)
    while page.locator(".request").count() != 1:
        page.clock.run_for(50)
    page.clock.run_for(500)
    assert middle_of(approve) == place
    press(*place)
    page.clock.resume()

    expect(approve).to_be_enabled()
    button(page, "Deny").click()
    press(*place)
    expect(page.get_by_role("dialog")).to_be_visible()
    button(page, "Go back").click()
    expect(approve).to_be_enabled()
    assert [run.refresh().status for run in (first, second)] == ["queued", "waiting"]


def test_a_draft_outlasts_an_error_a_live_update_and_its_request(site, stepper, browser, probe):
    edited, denied = waiting(site, stepper, "edited", "denied")
    [poor] = waiting(site, stepper, "poor", budget={"turns": 0})
    page = log_in(browser, site.url, site.token())
    page.goto(f"{site.url}/inbox")

    amount = page.get_by_label("New total")
    amount.fill("lots")
    button(page, "Raise and resume").click()
    expect(page.get_by_role("alert")).to_contain_text("must be a number")
    poor.resume(budget={"tokens": 0})
    waiting(site, stepper, "later")
    expect(page.locator(".request")).to_have_count(4)
    expect(amount).to_have_value("lots")

    button(page, "Edit").first.click()
    arguments = page.get_by_role("dialog").get_by_label("Arguments")
    arguments.fill('{"lable": "x"}')
    button(page, "Approve with these").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("would refuse these arguments")
    expect(arguments).to_have_value('{"lable": "x"}')
    assert edited.refresh().status == "waiting"
    button(page, "Go back").click()

    button(page, "Deny").nth(1).click()
    page.keyboard.type("Too mu")
    denied.approve()
    expect(page.locator("[data-gone]")).to_have_count(1)
    page.keyboard.type("ch")
    button(page, "Deny it").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("it was answered")
    expect(page.get_by_role("dialog").get_by_label("Reason")).to_have_value("Too much")
    button(page, "Go back").click()

    page.get_by_label("Measure").select_option("turns")
    amount.fill("none")
    button(page, "Raise and resume").click()
    expect(amount).to_have_count(0)
    assert poor.refresh().budget == {"tokens": 0}


def test_a_limit_keeps_its_other_rules_and_says_what_it_holds_or_that_it_matches_nothing(site, stepper, browser):
    site.client.set_limit("agent:scripted", rate="100/m")
    site.client.start("scripted", script())
    done(lambda: stepper.dispatcher.scan_once())
    page = log_in(browser, site.url, site.token(), **PHONE)
    page.goto(f"{site.url}/fleet")

    for subject in ("agent:scripted", "agent:scirpted"):
        button(page, "Set a limit").click()
        page.get_by_role("dialog").get_by_label("Subject").fill(subject)
        page.get_by_role("dialog").get_by_label("Turns at once").fill("0")
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_have_count(0)

    expect(page.locator(".warning")).to_have_text(
        ["No worker or recent run matches agent:scirpted. Did you mean agent:scripted?"]
    )
    assert str(site.client.limits()[1]) == "agent:scripted (concurrency 0, rate 100/m)"
    expect(page.locator("#held")).to_contain_text("agent:scripted allows 0 at once.")
    assert page.evaluate("[...document.querySelectorAll('table')].every(it => it.scrollWidth <= 360)")


def test_a_large_plan_puts_what_needs_a_person_first_and_its_failed_job_can_be_retried(
    site, yard, repo, browser, probe
):
    jobs = {f"later-{number}": {"needs": "asks", "stages": [{"run": "true"}]} for number in range(600)}
    jobs["fails"] = {"stages": [agent('printf "\\033[31mRed\\033[0m"; touch a; test -e "$PROBE/gate-go"'), MERGE]}
    jobs["asks"] = {"stages": [{"approval": "Go on?"}]}
    run = done(lambda: yard.run(plan(repo, jobs=jobs)))
    page = log_in(browser, site.url, site.token(name="grace"), **PHONE)
    page.goto(f"{site.url}/runs/{run.id}")

    expect(page.locator("#jobs .group")).to_have_text(["Needs a person", "Failed", "Not started"])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Not started 600").click()
    expect(page.locator("#jobs tr[id]")).to_have_count(100)

    page.goto(f"{site.url}/runs/{yard.job(run, 'fails').id}")
    expect(page.locator("#error")).to_contain_text("status 1.\nRed")
    probe.open("go")
    button(page, "Retry").click()
    expect(page.locator("#timeline")).to_contain_text("Retried by grace")
    done(lambda: yard.finish(run))
    expect(page.locator("#outcome")).to_have_text(f"Merged as {repo.head[:12]}.")

    run.cancel()
    done(lambda: yard.finish(run))
    page.goto(f"{site.url}/runs/{run.id}")
    expect(page.locator("#jobs .group")).to_have_text(["Cancelled", "Done"])
