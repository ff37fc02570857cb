"""Plays the scenarios and tries each remedy on one installed release, and prints what differs.

Run it through `check-release`, which installs the release first.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import answers
import differences
from lab import Lab
from plays import Json
from processes import until
from scenarios import SCENARIOS
from trials import TRIALS, Subject, Trial

TIMEOUT = 180
QUIET_SECONDS = 20
#: Verdicts are judged this much later, when the grace periods of finished runs are over.
LATER_MS = 10 * 60_000


class SteerableLab(Lab):
    def config(self) -> Json:
        config = super().config()
        config["gateway"]["tools"] = {"allow": ["sessions_send"]}  # `unstrand send` needs this.
        return config


class ReleaseCheck:
    def __init__(self, lab: Lab, binary: str) -> None:
        self.lab = lab
        self.binary = binary
        self.different = 0
        self.subjects: dict[str, Subject] = {}
        #: The play of each top-level session, by session key.
        self.plays: dict[str, str] = {}

    def unstrand(self, *args: object) -> subprocess.CompletedProcess[str]:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.lab.dir / "operator"), "TMPDIR": self.lab.env["TMPDIR"]}
        command = [self.binary, "--state-dir", self.lab.state, *map(str, args)]
        return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def read(self, command: str, at: int) -> Json:
        done = self.unstrand(command, "--json", "--at", at)
        if done.returncode == 2:
            sys.exit(f"DIFFERS  unstrand cannot read this release's store: {done.stderr}")
        return json.loads(done.stdout)

    def report(self, subject: str, problems: Iterable[str]) -> None:
        problems = list(problems)
        self.different += len(problems)
        print("\n".join(f"DIFFERS  {subject}: {problem}" for problem in problems) or f"same     {subject}", flush=True)

    def play(self, names: list[str]) -> None:
        for name in names:
            try:
                parent = self.lab.scenario(name, f"{name}.")
                self.plays[parent.session] = parent.play
            except TimeoutError as error:
                self.report(f"scenario {name}", [str(error)])

    def wait_until_quiet(self) -> None:
        """Waits until no run starts or ends. Deliveries that are being retried do not count."""
        previous = None
        while (current := [run.get("execution") for run in self.lab.runs()]) != previous:
            previous = current
            time.sleep(QUIET_SECONDS)

    def compare(self) -> None:
        before = self.lab.runs()
        theirs = answers.ask(self.lab)
        now = theirs["capturedAtMs"]
        listed = self.read("list", now)
        findings = self.read("audit", now)["findings"]
        later = self.read("list", now + LATER_MS)["runs"]
        changed = {run["runId"] for run in self.lab.runs() if run not in before}

        def unchanged(runs: list[Json]) -> list[Json]:
            return [run for run in runs if run["runId"] not in changed]

        [source] = listed["sources"]
        presence = [] if source["gateway"] == "up" else [f"unstrand says {source['gateway']} while it runs"]
        self.report("gateway", presence + source["warnings"])
        missing = {run["label"] for run in before} - {run["label"] for run in listed["runs"]}
        self.report("list of runs", (f"{label} is not listed" for label in sorted(missing)))
        runs = unchanged(listed["runs"])
        self.report(f"surfaces of {len(runs)} runs", differences.surfaces(runs, findings, theirs))
        self.report(
            f"verdicts of {len(runs)} runs", differences.verdicts(unchanged(later), theirs, self.parent_answered)
        )
        for finding in findings:
            print(f"found    {finding['label']}: {finding['verdict']} {finding['code']}")

    def parent_answered(self, run: Json) -> bool:
        """Tells whether the parent's model was sent this run's result, and answered without failing or hanging."""
        sessions = self.plays | {record["childSessionKey"]: record["label"] for record in self.lab.runs()}
        result = self.lab.run(run["label"])["completion"]["resultText"]
        requests = map(json.loads, (self.lab.plays / "requests.jsonl").read_text().splitlines())
        return any(
            request["play"] == sessions[run["requesterSessionKey"]]
            and result in request["in"].split("\n")
            and "fail" not in request["step"]
            for request in requests
        )

    def prepare(self, trials: list[Trial]) -> list[Trial]:
        """Starts the runs of the trials, and returns the trials whose runs became ready."""
        ready = []
        for trial in trials:
            prefix = f"{trial.name}."
            try:
                subject = Subject(self.lab, self.lab.scenario("trial", prefix, trial.steps), prefix)
                until(lambda: trial.is_ready(subject), TIMEOUT, "its run to be ready")  # noqa: B023
            except TimeoutError as error:
                self.report(trial.name, [str(error)])
                continue
            self.subjects[trial.name] = subject
            ready.append(trial)
        return ready

    def apply_remedies(self, trials: list[Trial]) -> list[Trial]:
        """Returns the trials whose remedy unstrand reported as done, by the expected route."""
        applied = []
        for trial in trials:
            subject = self.subjects[trial.name]
            if trial.new_steps:
                self.lab.write_play(trial.new_steps, name=subject.label)
            subject.remedy_started_at = time.time()
            # The lab is the place where an untested release gets tested.
            flags = ["--allow-untested"] if trial.route == "edit" else []
            done = self.unstrand(trial.remedy, subject.label, *trial.arguments, *flags, "--yes", "--json")
            entries = json.loads(done.stdout)["entries"] if done.stdout else []
            results = [(result["route"], result["status"]) for entry in entries for result in entry["results"]]
            if done.returncode == 0 and set(results) == {(trial.route, "done")}:
                applied.append(trial)
            else:
                self.report(trial.name, [f"exit {done.returncode}: {explain(done)}"])
        return applied

    def check_effects(self, trials: list[Trial]) -> None:
        for trial in trials:
            try:
                until(lambda: trial.has_effect(self.subjects[trial.name]), TIMEOUT, "the effect")  # noqa: B023
                self.report(f"{trial.name}: {trial.effect}", [])
            except TimeoutError:
                self.report(trial.name, [f"unstrand said done, but this did not happen: {trial.effect}"])

    def try_remedies(self, trials: list[Trial]) -> None:
        trials = self.prepare(trials)
        live = [trial for trial in trials if trial.route == "rpc" and not trial.needs_failed_delivery]
        self.check_effects(self.apply_remedies(live))
        remaining = [trial for trial in trials if trial not in live]
        if not remaining:
            return
        self.lab.crash()
        for trial in remaining:
            if trial.needs_failed_delivery:
                self.subjects[trial.name].mark_delivery_failed()
        applied = self.apply_remedies([trial for trial in remaining if trial.route == "edit"])
        self.lab.up()
        applied += self.apply_remedies([trial for trial in remaining if trial.route == "rpc"])
        self.check_effects(applied)


def explain(done: subprocess.CompletedProcess[str]) -> str:
    if not done.stdout:
        return done.stderr.strip()
    printed = json.loads(done.stdout)
    reasons = [refusal["why"] for plan in printed["plans"] for refusal in plan["refusals"]]
    for entry in printed["entries"]:
        reasons += [f"{result['status']} by {result['route']}, {result['seen']}" for result in entry["results"]]
    return "; ".join(reasons)


def main() -> None:
    known = [*SCENARIOS, *(trial.name for trial in TRIALS)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("names", nargs="*", help=f"some of: {' '.join(known)}")
    args = parser.parse_args()
    if unknown := set(args.names) - set(known):
        parser.error(f"unknown names: {' '.join(sorted(unknown))}. The names are: {' '.join(known)}")
    chosen = args.names or known

    with tempfile.TemporaryDirectory() as scratch:
        lab = SteerableLab(Path(scratch), args.release, Path(os.environ["UNSTRAND_LAB"]))
        scenarios = [name for name in SCENARIOS if name in chosen]
        trials = [trial for trial in TRIALS if trial.name in chosen]
        if not lab.has_collectors:
            scenarios = [name for name in scenarios if '"collect"' not in json.dumps(SCENARIOS[name])]
            trials = [trial for trial in trials if not trial.needs_collectors]
        check = ReleaseCheck(lab, os.environ["UNSTRAND_BIN"])
        print(f"OpenClaw {args.release}: {len(scenarios)} scenarios and {len(trials)} remedies", flush=True)
        try:
            lab.up()
            if scenarios:
                check.play(scenarios)
                check.wait_until_quiet()
                check.compare()
            check.try_remedies(trials)
        finally:
            lab.down()
    print(f"{check.different} differences")
    sys.exit(1 if check.different else 0)


if __name__ == "__main__":
    main()
