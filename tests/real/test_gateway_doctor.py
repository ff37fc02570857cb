"""`unstrand doctor` on real installs. What it reads in the code must be what the gateway then does."""

import json

import pytest

from lab import Lab
from processes import until
from remedy_cases import HANDOFF_LOST, TIMEOUT, StrandInstance

CODES = ["collector-yielded", "schema-not-offered", "handoff-pending", "never-woken"]
EXPECTED = {
    "2026.6.1": (["not-applicable", "not-applicable", "present", "not-applicable"], "not-applicable", 1),
    "2026.9.2": (["present", "present", "fixed", "present"], "keep", 1),
    "2026.9.6": (["fixed", "fixed", "fixed", "fixed"], "drop", 0),
}


def observed_defects(lab: Lab) -> dict[str, bool]:
    """Provokes three of the defects. The fourth, on 2026.6.1, is provoked by the remedies' tests."""
    # One agent works at a time. 2026.9.6 closes one's database when another goes idle, and that can break under load.
    instance = StrandInstance(lab, "nested-")
    HANDOFF_LOST.start(instance)
    lab.scenario("arm-c")
    lab.scenario("arm-b-cli")
    until(lambda: lab.run("arm-c")["execution"].get("endedAt"), TIMEOUT, "arm C to end")
    until(
        lambda: lab.run("arm-c").get("pauseReason") or lab.run("arm-c").get("collectorCompletion"),
        60,
        "arm C to be recorded",
    )
    record = until(lambda: lab.run("arm-b-cli").get("collectorCompletion"), TIMEOUT, "arm B to end")
    return {
        "collector-yielded": "pauseReason" in lab.run("arm-c"),
        "schema-not-offered": "schemaError" in record,
        "never-woken": instance.answer not in instance.heard("lead"),
    }


@pytest.mark.parametrize("release", EXPECTED)
def test_doctor_is_right(start_gateway, unstrand, release):
    lab = start_gateway(release)
    unstrand = unstrand.on(lab)
    if release == "2026.6.1":  # Later gateways record their package's path in the state directory.
        unstrand.env["PATH"] += f":{lab.package.parent}/.bin"
    statuses, advice, status = EXPECTED[release]

    [source] = unstrand.json("doctor", status=status)["sources"]
    assert source["package"] == {"dir": str(lab.package), "release": release}
    assert [check for check in source["checks"] if check["status"] != "ok"] == []
    assert {defect["code"]: defect["status"] for defect in source["defects"]} == dict(zip(CODES, statuses, strict=True))
    assert all("dist/" in defect["evidence"] for defect in source["defects"])
    assert [workaround["advice"] for workaround in source["workarounds"]] == [advice] * 3
    assert not (lab.plays / "requests.jsonl").exists(), "it must spend no model turn"

    if release != "2026.6.1":
        present = {defect["code"]: defect["status"] == "present" for defect in source["defects"]}
        assert observed_defects(lab).items() <= present.items()
    lab.down()


def test_a_wrong_token_is_a_fault_and_watching_goes_on(gateway, unstrand, tmp_path):
    unstrand = unstrand.on(gateway)
    config = gateway.state / "openclaw.json"
    unstrand.env["OPENCLAW_CONFIG_PATH"] = str(tmp_path / "openclaw.json")
    (tmp_path / "openclaw.json").write_text(config.read_text().replace(gateway.token, "stale-token"))
    [source] = unstrand.json("doctor", status=1)["sources"]
    [login] = [check for check in source["checks"] if check["status"] == "fault"]
    assert "gateway.auth.token" in login["detail"] and "stale-token" not in json.dumps(source)
    assert unstrand.json("list")["sources"][0]["gateway"] == "up"
