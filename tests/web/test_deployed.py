"""The dashboard as it is deployed: on PostgreSQL, with real workers, behind nginx with TLS under a prefix.

The coding agents are scripted: they replay what the real ones printed.
"""

import json
import shutil
import signal
import subprocess

import httpx2
import pytest
from playwright.sync_api import expect

from support.browser import button, log_in
from support.forges import free_port
from support.processes import ROOT, Process
from support.repos import MERGE, agent, note, notes, plan
from support.waiting import until

NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder};
    fastcgi_temp_path {folder}; uwsgi_temp_path {folder}; scgi_temp_path {folder};
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/cert.pem; ssl_certificate_key {folder}/key.pem;
        location /agents/ {{ proxy_pass {url}/; }}
    }}
}}
"""


def serving(fleet, *arguments):
    process = fleet.spawn("turnkeeper", "serve", "--port", "0", "--json", *arguments)
    until(lambda: "}\n" in process.logs() or not process.ready(), "the server")
    return process, json.loads(process.logs().splitlines()[0])


def behind_nginx(fleet, url):
    (folder := fleet.folder / "nginx").mkdir()
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost"
    subprocess.run(["openssl", "req", "-x509", *key.split()], cwd=folder, check=True, capture_output=True)
    (folder / "conf").write_text(NGINX.format(folder=folder, port=(port := free_port()), url=url))
    fleet.processes.append(Process(["nginx", "-e", "stderr", "-c", folder / "conf"], folder / "log", subprocess.Popen))
    until((folder / "pid").exists, "nginx")
    return f"https://127.0.0.1:{port}/agents"


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed. ops/proxy.sh fetches it with apt.")
def test_a_job_with_real_presets_output_is_watched_across_hosts_and_signed_off(fleet, repo, browser):
    url, recorded = repo.folder.as_uri(), ROOT / "tests/presets/recorded"
    presets = {
        name: {
            "preset": name,
            "command": [
                "sh",
                "-c",
                f"touch {name}; sed -n 's/^out //p' $0; sed -n 's/^err //p' $0 >&2",
                f"{recorded}/{name}.work.txt",
            ],
        }
        for name in ("claude-code", "codex", "opencode")
    }
    moves = agent(f"{note('up')}; case $PWD in */one/*) sleep 600;; esac", "moves")
    stages = [*({"name": name, "agent": name} for name in presets), moves, {"approval": "Land?"}, MERGE]

    def start_worker(home):
        return fleet.start_worker(
            "--allow-repo", url, TURNKEEPER_HOME=str(fleet.folder / home), TURNKEEPER_HOST_SECONDS="1"
        )

    first = start_worker("one")
    run = fleet.client.start_plan(plan(repo, *stages, settings={"url": url}, agents=presets), "Work", tenant="acme")
    _, printed = serving(fleet, "--root-path", "/agents")
    site = behind_nginx(fleet, printed["url"])
    page = log_in(browser, site, printed["token"])
    assert [(each["secure"], each["path"]) for each in page.context.cookies()] == [(True, "/agents")]
    until(notes)
    [job] = fleet.client.list(name="fix")
    with page.expect_response(lambda it: "/stream" in it.url and it.status == 200):
        page.goto(f"{site}/runs/{job.id}")
    expect(page.locator("#status")).to_have_text("running")
    expect(page.locator("#usage")).to_contain_text("≥ 1,530")

    first.kill()
    start_worker("two")
    expect(page.locator("#timeline")).to_contain_text("Its host was lost", timeout=60_000)
    expect(page.locator("#timeline li", has_text="Workspace built")).to_have_count(2)
    page.get_by_role("link", name="Logs").click()
    for log in page.locator(".log").all()[:3]:
        expect(log).to_contain_text("Done.")
        expect(log).not_to_contain_text('"type"')
    button(page, "Approve").click()
    expect(page.locator("#status")).to_have_text("completed")
    assert (run.result(60)["repos"]["app"]["merged"], repo.files()) == (repo.head, {"README", *presets})

    secret = fleet.json("token", "create", "acme", "--tenant", "acme")["token"]
    theirs, hosts = log_in(browser, site, secret), [json.loads(it.read_text()) for it in fleet.folder.glob("*/host")]
    seen = ""
    with httpx2.Client(base_url=printed["url"], headers={"Authorization": f"Bearer {secret}"}, trust_env=False) as api:
        for each in fleet.client.list():
            seen += theirs.request.get(f"{site}/runs/{each.id}?tab=timeline").text()
            seen += "".join(api.get(f"/v1/runs/{each.id}{part}").text for part in ("", "/events", "/events/stream"))
        seen += api.get("/v1/runs").text + theirs.request.get(f"{site}/fleet").text()
    assert "Workspace built" in seen and not any(it in seen for it in (*hosts, job.refresh().worker, f":{first.pid}:"))


def test_pages_outlast_an_outage_in_which_a_person_logs_out(fleet, postgres, browser):
    _, printed = serving(fleet)
    secret = fleet.json("token", "create", "grace")["token"]
    stays, leaves = (log_in(browser, printed["url"], secret) for _ in range(2))
    [cookie] = leaves.context.cookies()

    postgres.crash()
    stays.goto(f"{printed['url']}/inbox")
    expect(stays.get_by_role("heading")).to_have_text("Unavailable just now")
    button(leaves, "Log out").click()
    expect(leaves.get_by_role("heading")).to_have_text("Log in to Turnkeeper")
    postgres.revive()

    expect(stays.get_by_role("heading", name="Nothing waits for you")).to_be_visible()
    leaves.context.add_cookies([cookie])
    leaves.goto(printed["url"])
    expect(leaves.get_by_role("heading")).to_have_text("Log in to Turnkeeper")


@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_a_login_link_ends_with_its_server(embedded, name):
    process, _ = serving(embedded)
    process.kill(name)
    assert process.wait() in (0, -signal.SIGTERM, -signal.SIGKILL)
    until(lambda: embedded.json("token", "list") == [], timeout=60 * (name == "SIGKILL"), pause=1)
