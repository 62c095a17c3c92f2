"""The operator's egress ceiling, which no request loosens."""

import pytest

from api import refusal

DATABASE, PROXY = "10.1.0.5", "http://198.51.100.80:3128"
QUOTA = 1 << 30
CEILING = ["--allow", "web.test", "--allow", "*.web.test", "--egress-quota", QUOTA]


def answers(api, box, policy):
    """Sends the policy to each route that takes one, and returns the set of outcomes."""
    command = {"cmd": "true"}
    return {
        refusal(api.try_create(**policy)),
        refusal(api.post("/v1/run", json={"sandbox": policy, "command": command})),
        refusal(box.request("POST", "/fork", json=policy)),
        refusal(box.request("POST", "/fork-tree", json=policy)),
        refusal(box.request("PATCH", "/egress", json=policy)),
    }


def test_a_policy_holds_changes_and_is_logged(api):
    with api.create(allow=["web.test"]) as box:
        assert (box.reaches("web.test"), box.reaches("other.test")) == (True, False)
        log = box.ok("GET", "/egress/log")["events"]
        assert {one["name"] for one in log if one["denied"]} == {"other.test"}
        assert box.ok("PATCH", "/egress", json={"allow": []})["allow"] == []
        assert not box.reaches("web.test")


def test_private_addresses_and_proxies_need_the_operators_leave(service, api):
    with api.create() as box:
        for policy in ({"allow": [DATABASE]}, {"allow": ["169.254.0.0/16"]}, {"proxy": PROXY}):
            assert answers(api, box, policy) == {"forbidden"}, policy
        assert not box.reaches(DATABASE)

        with service.restarted("--allow-private", DATABASE, "--allow-proxies"):
            assert answers(api, box, {"allow": ["10.1.0.0/24"]}) == {"forbidden"}
            box.ok("PATCH", "/egress", json={"allow": [DATABASE]})
            assert box.reaches(DATABASE)
            assert box.ok("PATCH", "/egress", json={"proxy": PROXY})["proxy"] == PROXY


class TestTightened:
    @pytest.fixture(scope="class")
    @staticmethod
    def before(service, api):
        """Yields a running sandbox, a hibernated one and a snapshot, all made before the service
        was restarted with the ceiling."""
        with api.create() as awake, awake.fork() as asleep:
            assert awake.reaches("other.test")
            snapshot = awake.ok("POST", "/snapshots")["id"]
            asleep.ok("POST", "/hibernate")
            with service.restarted(*CEILING):
                yield awake, asleep, snapshot
            api.ok("DELETE", f"/v1/snapshots/{snapshot}")

    def test_no_request_passes_it(self, api, before):
        with api.create() as box:
            assert (box.reaches("web.test"), box.reaches("other.test")) == (True, False)
            assert box.ok("GET", "/egress")["egress_quota"] == QUOTA
            for policy in (
                {"egress": "public"},
                {"allow": ["web.test", "other.test"]},
                {"allow": ["*.test"]},
                {"allow": ["0.0.0.0/0"]},
                {"egress_quota": 0},
                {"egress_quota": QUOTA + 1},
            ):
                assert answers(api, box, policy) == {"forbidden"}, policy
            with box.fork(allow=["a.web.test:80"], egress_quota=QUOTA - 1) as child:
                assert (child.reaches("a.web.test"), child.reaches("web.test")) == (True, False)

    def test_what_was_made_before_comes_under_it(self, api, before):
        awake, asleep, snapshot = before
        with api.create(from_snapshot=snapshot) as restored, awake.fork() as child:
            for box in (restored, child, asleep, awake):
                assert (box.reaches("web.test"), box.reaches("other.test")) == (True, False)
