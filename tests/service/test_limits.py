"""A key's quotas, and the host's."""

import json
from concurrent.futures import ThreadPoolExecutor

from api import Api, Box, refusal
from harness import wait_until


def test_a_key_stays_within_its_quotas(service, api):
    with Api(service.new_key("small", "--max-sandboxes", 2, "--max-snapshots", 1)) as small:
        with ThreadPoolExecutor(6) as pool:
            answers = list(pool.map(lambda _: small.try_create().status_code, range(6)))
        assert sorted(answers) == [201, 201, 429, 429, 429, 429]
        api.create().ok("DELETE")
        small.kill_all()

        with small.create() as box:
            assert refusal(box.request("POST", "/fork-tree", json={"count": 2})) == "quota_exceeded"
            assert small.ids() == {box.id}
            with box.fork():
                assert refusal(box.request("POST", "/fork")) == "quota_exceeded"
                run = small.post("/v1/run", json={"command": {"cmd": "true"}})
                assert refusal(run) == "quota_exceeded"

            first = box.ok("POST", "/snapshots")["id"]
            assert refusal(box.request("POST", "/snapshots")) == "quota_exceeded"
            small.ok("DELETE", f"/v1/snapshots/{first}")
            assert refusal(box.request("POST", "/snapshots")) == 201


def test_a_run_takes_one_place_until_it_answers(service):
    with Api(service.new_key("runs", "--max-sandboxes", 2)) as api, ThreadPoolExecutor() as pool:
        command = {"cmd": "until test -e go; do sleep 0.1; done"}
        run = pool.submit(api.ok, "POST", "/v1/run", json={"command": command})
        (described,) = wait_until(lambda: api.ok("GET", "/v1/sandboxes")["items"])
        try:
            with api.create():
                assert refusal(api.try_create()) == "quota_exceeded"
            api.create().ok("DELETE")
        finally:
            Box(api, described).request("PUT", "/fs", params={"path": "go"})
        assert run.result()["exit_code"] == 0
        assert api.ids() == set()


def test_a_full_host_refuses_until_a_sandbox_sleeps(service, api):
    listed = json.loads(service.run("dayfly", "ls", "--json").stdout)
    awake = [one for one in listed if one["state"] != "hibernated"]
    with service.restarted("--max-sandboxes", len(awake) + 1), api.create() as sleeper:
        assert refusal(api.try_create()) == "host_full"
        assert refusal(sleeper.request("POST", "/fork")) == "host_full"
        sleeper.ok("POST", "/hibernate")
        with api.create():
            assert refusal(sleeper.request("POST", "/wake")) == "host_full"
            assert refusal(sleeper.request("POST", "/exec", json={"cmd": "true"})) == "host_full"
        assert sleeper.shell("echo awake") == "awake"
