"""scripts/eval: its answers can be had from its files, and it scores what a model says."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import BIN, ROOT
from model_server import Refusal, Reply, call, cell


def evaluate(user, *arguments, status=0):
    done = subprocess.run(
        [ROOT / "scripts/eval", *arguments],
        capture_output=True,
        text=True,
        **user.options({"PADDOCK_BIN": str(BIN)}),
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def test_pandas_finds_each_of_the_forty_answers_in_the_files(user):
    questions = json.loads(evaluate(user, "--list", "--json", "--seed=7", "--keep=kept").stdout)

    solutions = Path(__file__).with_name("eval_solutions.txt").read_text()
    found = json.loads(user.json("run", "--upload", "kept/data", "-c", solutions)["stdout"])

    assert len(questions) == 40
    for question, answer in zip(questions, found, strict=True):
        expected = question["expected"]
        if not isinstance(answer, str):
            expected = pytest.approx(float(expected), abs=1e-4)
        assert answer == expected, question


def test_right_wrong_and_missing_answers_are_scored_as_such(user):
    key = [each["expected"] for each in json.loads(evaluate(user, "--list", "--json").stdout)]

    def count_orders(code):
        return [
            call("upload_file", local_file_name="orders.csv"),
            cell(f"lines = open('data/orders.csv').readlines(); {code}"),
            lambda seen: Reply(f"Of 999 rows...\n\n**ANSWER:** {seen.results[-1]}"),
        ]

    model = user.use_model("openai")
    model.script[:] = [
        *count_orders("len(set(lines)) - 2"),
        Reply(f"ANSWER: ${float(key[1]):,.2f}."),
        Reply(f"ANSWER: {float(key[2]) + 0.01:.2f}"),
        Reply(f"ANSWER: {key[3]} or 1"),
        *[call("glob_search", pattern="*")] * 3,
        Reply(f"answer: {key[5].upper()}."),
        Reply("ANSWER: 0"),
    ]

    lines = evaluate(user, "--only=1-6,11", "--max-steps=3", "--policy=small").stdout.splitlines()

    verdicts = [line.split()[1] for line in lines[:7]]
    assert verdicts == ["right", "right", "wrong", "wrong", "none", "right", "wrong"]
    assert lines[9:12] == [
        "Accuracy  3 of 7 (43%); 1 with no answer",
        "Steps     1.6 a question",
        "Tokens    1,100 in, 220 out",
    ]
    assert user.json("threads")["threads"] == []

    # One that walks into the trap, and then a fault that is not the model's.
    model.script[:] = [*count_orders("len(lines) - 1"), Refusal(401, {"error": "Bad key"})]
    done = evaluate(user, "--json", "--policy=small", status=1)
    [result] = json.loads(done.stdout)
    assert (result["given"], result["expected"], result["is_right"]) == ("939", "901", False)
    assert "Stopped at question 2" in done.stderr and "OPENAI_API_KEY" in done.stderr
