"""A swarm in the middle of its work: open tools, a loop, prices and a group. The true values come from the plays."""

from dataclasses import dataclass

from lab import Lab
from plays import Json
from processes import until
from scenarios import END, FAIL, HANG, Call, call, child, say, spawn

#: Dollars per million input and output tokens. The model "free" has no price.
PRICES = {"scripted": (3.0, 15.0), "large": (10.0, 40.0)}


class BusyLab(Lab):
    """A lab with priced models, and with tools for files and shell commands."""

    def config(self) -> Json:
        config = super().config()
        provider = config["models"]["providers"]["mock"]
        defaults = config["agents"]["defaults"]
        base = {key: value for key, value in provider["models"][0].items() if key != "cost"}
        provider["models"] = [base | {"id": "free"}] + [
            base | {"id": name, "cost": {"input": price[0], "output": price[1], "cacheRead": 0, "cacheWrite": 0}}
            for name, price in PRICES.items()
        ]
        defaults["models"] |= {f"mock/{model['id']}": {} for model in provider["models"]}
        defaults["subagents"]["maxChildrenPerAgent"] = 20
        config["tools"]["allow"] += ["read", "write", "exec"]
        config["agents"]["entries"]["main"]["workspace"] = str(self.dir / "workspace")
        return config

    def write_files(self, files: dict[str, str]) -> None:
        (self.dir / "workspace").mkdir(exist_ok=True)
        for name, text in files.items():
            (self.dir / "workspace" / name).write_text(text)


@dataclass
class ScriptedRun:
    """A child that is in its last step or has ended with it, unless it is queued."""

    label: str
    steps: list[Json]
    model: str = "scripted"
    group: str | None = None
    looping: bool = False
    queued: bool = False

    def spawn_call(self) -> Call:
        collect = {"collect": True, "groupId": self.group} if self.group else {}
        return child(self.label, *self.steps, model=f"mock/{self.model}", **collect)

    def doing(self) -> str | None:
        if self.queued:
            return None
        if self.steps[-1] == HANG:
            return "model"
        return "tool" if "calls" in self.steps[-1] else None

    def has_reached_last_step(self, lab: Lab) -> bool:
        record = lab.run(self.label)
        if self.queued or not record:
            return bool(record)
        requests = (lab.plays / "requests.jsonl").read_text().count(f'"play": "{self.label}"')
        return requests >= len(self.steps) and bool(self.doing() or record.get("cleanupCompletedAt"))

    def truth(self) -> Json:
        """`None` means unknown or nothing. Tokens and cost cover the model calls that were answered."""
        answered = [] if self.queued else [step for step in self.steps if "usage" in step]
        calls = [tool for step in answered for tool, _ in step.get("calls", [])]
        input_tokens = sum(step["usage"][0] for step in answered)
        output_tokens = sum(step["usage"][1] for step in answered)
        price = PRICES.get(self.model) if answered else None
        return {
            "doing": self.doing(),
            "tool": calls[-1] if self.doing() == "tool" else None,
            "tool_calls": len(calls),
            "input_tokens": input_tokens if answered else None,
            "output_tokens": output_tokens if answered else None,
            "cost_usd": round((input_tokens * price[0] + output_tokens * price[1]) / 1e6, 9) if price else None,
            "looping": self.looping,
            "group": self.group,
        }


def with_usage(input_tokens: int, output_tokens: int, *steps: Json) -> list[Json]:
    """Each answered step reports more tokens than the last, so a sum differs from any multiple of one step."""
    return [
        step if step in (HANG, FAIL) else step | {"usage": [input_tokens + 150 * n, output_tokens + n]}
        for n, step in enumerate(steps)
    ]


def read(*names: str) -> list[Json]:
    return [call("read", path=name) for name in names]


LONG = "Long enough to be stored as zstd. " * 60
PARTS = [f"part-{n}.md" for n in range(14)]
FILES = {name: f"{name}\n{LONG}\n" for name in PARTS} | {"status.txt": "not ready\n"}
RUNS = [
    ScriptedRun("build", with_usage(2000, 40, *read(PARTS[0]), call("exec", command="sleep 600"))),
    ScriptedRun("think", with_usage(3000, 60, *read(PARTS[0]), call("read", LONG, path=PARTS[1]), HANG)),
    ScriptedRun("just-asked", [HANG]),
    ScriptedRun("poll-status", with_usage(1000, 20, *read(*["status.txt"] * 14), HANG), looping=True),
    ScriptedRun("read-manual", with_usage(1200, 30, *read(*PARTS), HANG)),
    ScriptedRun("summary", with_usage(10_000, 500, *read(*PARTS[2:4]), say("Two parts read."))),
    ScriptedRun("verdict", with_usage(40_000, 2000, say("Ship it.")), model="large"),
    ScriptedRun("unpriced", with_usage(5000, 100, *read(PARTS[4]), say("One part read.")), model="free"),
    ScriptedRun("refused", with_usage(7000, 70, *read(PARTS[5]), FAIL)),
    ScriptedRun("review-0", with_usage(4000, 200, say("Fine.")), group="review"),
    ScriptedRun("review-1", with_usage(4500, 250, *read(PARTS[6]), say("One typo.")), group="review"),
    ScriptedRun("review-2", with_usage(4200, 220, *read(PARTS[7]), HANG), group="review"),
    ScriptedRun("review-3", [HANG], group="review"),
    ScriptedRun("review-4", [HANG], group="review", queued=True),
]


def play(lab: BusyLab, runs: list[ScriptedRun]) -> None:
    """Starts the runs on a running gateway, and returns when each has reached its last step."""
    lab.write_files(FILES)
    # A result that arrives makes its parent skip a tool call, so announce children are spawned in one step.
    announcing = [spawn(*(run.spawn_call() for run in runs if not run.group)), END]
    lab.say("agent:main:main", f"Begin. {lab.write_play(announcing)}")
    if collecting := [spawn(run.spawn_call()) for run in runs if run.group]:
        lab.say("agent:main:desk", f"Begin. {lab.write_play([*collecting, HANG])}")
    until(lambda: all(run.has_reached_last_step(lab) for run in runs), 600, "every run to reach its last step")
