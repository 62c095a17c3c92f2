"""A key's quotas, and the host's."""

from concurrent.futures import ThreadPoolExecutor

from api import Api, refusal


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


def test_a_full_host_refuses_until_a_sandbox_sleeps(service, api):
    awake = service.run("dayfly", "ls", "--quiet").stdout.split()
    with service.restarted("--max-sandboxes", len(awake) + 1), api.create() as sleeper:
        assert refusal(api.try_create()) == "host_full"
        assert refusal(sleeper.request("POST", "/fork")) == "host_full"
        sleeper.ok("POST", "/hibernate")
        with api.create():
            assert refusal(sleeper.request("POST", "/wake")) == "host_full"
            assert refusal(sleeper.request("POST", "/exec", json={"cmd": "true"})) == "host_full"
        assert sleeper.shell("echo awake") == "awake"
