"""Asks a model 40 questions with exact answers, about generated files with traps in them.

It needs a running daemon, and chooses the model as `agentctl ask` does. Each question gets a new
thread and sandbox. A hosted model is paid for: try --only 1-3 first.
"""

import argparse
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FORM = (
    'End your reply with a line "ANSWER: " and one number or name. '
    'If the data cannot tell, write "ANSWER: unknown".'
)
NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
HALF_A_CENT = 0.00505  # with room for the key's own rounding, to four decimals


@dataclasses.dataclass
class Question:
    number: int
    trap: str
    text: str
    expected: str


@dataclasses.dataclass
class Result(Question):
    given: str | None
    is_right: bool
    error: str | None
    steps: int
    input_tokens: int
    output_tokens: int
    seconds: float
    model: str
    thread: str


def final_answer(reply: str) -> str:
    """What follows the last "ANSWER:", or else the whole reply."""
    plain = re.sub(r"[*`]", "", reply)
    marked: list[str] = re.findall(r"\bANSWER:\s*(.*)", plain, re.IGNORECASE)
    return (marked[-1] if marked else plain).strip()


def is_right(given: str, expected: str) -> bool:
    """A number may have a unit and thousands marks, but no second number beside it."""
    if not NUMBER.fullmatch(expected):
        return given.strip(" .\"'").casefold() == expected.casefold()
    numbers = NUMBER.findall(given.replace("−", "-").replace("$", ""))
    return len(numbers) == 1 and (
        abs(float(numbers[0].replace(",", "")) - float(expected)) <= HALF_A_CENT
    )


def agentctl(*arguments: str) -> subprocess.CompletedProcess[str]:
    folders = [os.getenv("PADDOCK_BIN"), str(HERE.parents[1] / "build/bin"), os.getenv("PATH")]
    program = shutil.which("agentctl", path=os.pathsep.join(filter(None, folders)))
    if not program:
        sys.exit("There is no agentctl. Run scripts/build, or put it on PATH.")
    command, pipe = [program, *arguments], subprocess.PIPE
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
    ) as child:
        try:
            output, errors = child.communicate()
        except KeyboardInterrupt:  # agentctl has it too, and needs a moment to free its sandbox
            child.communicate()
            raise
    return subprocess.CompletedProcess(command, child.returncode, output, errors)


def generate(folder: Path, seed: int, policy: list[str]) -> list[Question]:
    code = f"{(HERE / 'eval_data.py').read_text()}\nmain({seed})"
    done = agentctl("run", *policy, "--out", str(folder), "--json", "--code", code)
    if done.returncode != 0:
        sys.exit(f"The files could not be made.\n{done.stderr or done.stdout}".strip())
    listed = json.loads(json.loads(done.stdout)["stdout"])
    return [Question(number, *fields) for number, fields in enumerate(listed, 1)]


def ask(question: Question, options: list[str], keep: bool) -> Result:
    started = time.monotonic()
    done = agentctl("ask", *options, "--json", "--quiet", f"{question.text}\n\n{FORM}")
    report: dict[str, Any] = json.loads(done.stdout or "{}")
    steps = sum(step["role"] == "assistant" for step in report.get("steps", []))
    seconds = round(time.monotonic() - started, 1)
    if report and not keep:
        agentctl("threads", "delete", report["thread"])
    if not report:
        sys.exit(done.stderr.strip())
    given = None if report["answer"] is None else final_answer(report["answer"])
    return Result(
        **dataclasses.asdict(question),
        given=given,
        is_right=given is not None and is_right(given, question.expected),
        error=report["error"] and report["error"]["message"],
        steps=steps,
        input_tokens=report["usage"]["input_tokens"],
        output_tokens=report["usage"]["output_tokens"],
        seconds=seconds,
        model=report["model"],
        thread=report["thread"],
    )


def line(result: Result) -> str:
    verdict = "right" if result.is_right else "none" if result.given is None else "wrong"
    said = result.error or f"{(result.given or '')[:60]!r}, not {result.expected}"
    tokens = result.input_tokens + result.output_tokens
    return (
        f"{result.number:2}  {verdict:5}  {result.steps:2} steps  {tokens:7,} tokens  "
        f"{result.seconds:4.0f} s  {result.trap}{'' if result.is_right else f': {said}'}"
    )


def summary(results: list[Result]) -> str:
    count, right = len(results), sum(result.is_right for result in results)
    unanswered = sum(result.given is None for result in results)
    return (
        f"Model     {results[0].model}\n"
        f"Accuracy  {right} of {count} ({right / count:.0%}); {unanswered} with no answer\n"
        f"Steps     {sum(result.steps for result in results) / count:.1f} a question\n"
        f"Tokens    {sum(result.input_tokens for result in results):,} in, "
        f"{sum(result.output_tokens for result in results):,} out\n"
        f"Time      {sum(result.seconds for result in results):.0f} s"
    )


def selection(text: str) -> set[int]:
    spans = [re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", part) for part in text.split(",")]
    ranges = [range(int(s[1]), int(s[2] or s[1]) + 1) if s else range(0) for s in spans]
    if not all(ranges):
        raise argparse.ArgumentTypeError("write numbers and ranges, such as 1,4,10-12")
    return set().union(*ranges)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/eval", description=__doc__)
    add = parser.add_argument
    add("--model", metavar="PROVIDER:NAME", help="as for agentctl ask")
    add("--policy", metavar="NAME", help="as for agentctl ask")
    add("--system", metavar="FILE", help="instructions to try in place of the built-in ones")
    add("--max-steps", metavar="N", default="20", help="replies to one question (default: 20)")
    add("--only", type=selection, metavar="1,4,10-12", help="ask only these questions")
    add("--seed", type=int, default=1, help="another gives other data and answers (default: 1)")
    add(
        "--keep",
        type=Path,
        metavar="DIR",
        help="make the files in this new folder, keep the threads",
    )
    add("--list", action="store_true", help="print the questions and answers, and ask nothing")
    add("--json", action="store_true", help="print the results as JSON")
    arguments = parser.parse_args()
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists; name a new folder")
    return arguments


def evaluate(arguments: argparse.Namespace, folder: Path, results: list[Result]) -> None:
    def passed(*names: str) -> list[str]:
        values = {name: getattr(arguments, name.replace("-", "_")) for name in names}
        return [f"--{name}={value}" for name, value in values.items() if value]

    questions = generate(folder / "data", arguments.seed, passed("policy"))
    if arguments.only:
        if not arguments.only <= {question.number for question in questions}:
            sys.exit(f"--only takes numbers from 1 to {len(questions)}.")
        questions = [question for question in questions if question.number in arguments.only]
    if arguments.list:
        rows = (f"{q.number:2}  {q.text}\n    {q.expected} ({q.trap})" for q in questions)
        print(json.dumps(list(map(vars, questions))) if arguments.json else "\n".join(rows))
        return
    options = [f"--data={folder / 'data'}", f"--out={folder / 'output'}"]
    options += passed("model", "policy", "system", "max-steps")
    for question in questions:
        result = ask(question, options, keep=bool(arguments.keep))
        if result.error and not result.steps and not result.input_tokens:
            # A bad key or a spent quota says nothing of the model, so it is not scored.
            sys.exit(f"Stopped at question {question.number}: {result.error}")
        results.append(result)
        print(line(result), file=sys.stderr if arguments.json else sys.stdout, flush=True)


def main() -> None:
    arguments = parse_arguments()
    results: list[Result] = []
    try:
        with tempfile.TemporaryDirectory(prefix="paddock-eval-") as scratch:
            evaluate(arguments, arguments.keep or Path(scratch), results)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:  # what has been paid for is reported, however the run ends
        if results and arguments.json:
            print(json.dumps(list(map(vars, results)), indent=1))
        elif results:
            print(f"\n{summary(results)}")


if __name__ == "__main__":
    main()
