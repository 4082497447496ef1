"""A slip in a policy, a field or a flag is answered with its cause, and never with a wild guess."""

import subprocess

import pytest
from harness import BIN, refusal

POLICY = """\
# Für Bob\u2019s team: any\u00a0character may be in a comment.
image: "paddock/python:3.13"
limits:
  memory: 1GiB
  cpus: 2
datasets:
  - {host: /srv/Bob\u2019s\u00a0data, at: /data}
"""
TENANTS = """\
finance:
  policies: ["team"]
  limits:
    sessions: 3
"""
FILES = {"team.yaml": POLICY, "tenants.yaml": TENANTS}


@pytest.fixture
def explain(tmp_path):
    """What agentctl makes of the two files, once some are replaced."""

    def run(replaced):
        for name, content in {**FILES, **replaced}.items():
            (tmp_path / name).write_bytes(content if type(content) is bytes else content.encode())
        command = [BIN / "agentctl", "policy", "explain", "--policies", tmp_path, "--json"]
        return subprocess.run(command, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", " \r\n"])
def test_files_saved_on_windows_mean_the_same(explain, encoding, newline):
    clean = explain({})
    saved = {name: text.replace("\n", newline).encode(encoding) for name, text in FILES.items()}
    assert clean.returncode == 0, clean.stderr
    assert explain(saved).stdout == clean.stdout


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "cause"),
    [
        ("team.yaml", "  memory", "\tmemory", 4, "indented with a tab"),
        ("team.yaml", "  cpus", "\tcpus", 5, "indented with a tab"),
        ("team.yaml", "- {", "-\t{", 7, "indented with a tab"),
        ("team.yaml", "  memory", "\u00a0\u00a0memory", 4, "column 1 holds a no-break space"),
        ("team.yaml", "image: ", "image:\u00a0", 2, "column 7 holds a no-break space"),
        ("team.yaml", "1GiB", "1\u202fGiB", 4, "no-break space"),
        ("team.yaml", "/data}", "/data\u00a0}", 7, "no-break space"),
        ("team.yaml", "cpus", "cpus\u200b", 5, "zero-width space"),
        ("team.yaml", "limits", "\ufefflimits", 3, "byte order mark"),
        ("team.yaml", '"paddock/python:3.13"', "\u201cpaddock/python:3.13\u201d", 2, "curly quote"),
        ("team.yaml", "- {", "\u2013 {", 7, "long dash"),
        ("team.yaml", "cpus: 2", "cpus:2", 5, "a colon and a space"),
        ("team.yaml", "cpus: 2", "cpus = 2", 5, "a colon and a space"),
        ("team.yaml", "cpus: 2", "cpus: 2\x1b[0m", 5, "control character"),
        ("team.yaml", POLICY, f"```yaml\n{POLICY}```\n", 1, "Markdown fence"),
        ("team.yaml", POLICY, f"Here is the policy.\n\n~~~\n{POLICY}~~~\n", 3, "Markdown fence"),
        ("team.yaml", POLICY, f"{POLICY}```", 8, "Markdown fence"),
        ("team.yaml", POLICY, "{\\rtf1\\ansi image: x}", 1, "rich text"),
        ("team.yaml", "cpus", "cpsu", 5, 'did you mean "cpus"'),
        ("tenants.yaml", "    sessions", "\t\tsessions", 4, "indented with a tab"),
        ("tenants.yaml", "  limits", "\u00a0 limits", 3, "no-break space"),
        ("tenants.yaml", '"team"', "\u2018team\u2019", 2, "curly quote"),
        ("tenants.yaml", TENANTS, f"```\n{TENANTS}```\n", 1, "Markdown fence"),
        ("tenants.yaml", '"team"', "research", 2, "choose among team"),
    ],
)
def test_a_slip_in_a_file_is_named_with_its_line(explain, name, old, new, line, cause):
    slipped = FILES[name].replace(old, new)
    for saved in (slipped, "\ufeff" + slipped.replace("\n", "\r\n")):
        said = " ".join(explain({name: saved}).stderr.split())
        assert f"{name}:{line}: " in said and cause in said


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16-le", 1)])
def test_another_encoding_is_named(explain, encoding, line):
    said = explain({"team.yaml": f"version: 1\n{POLICY}".encode(encoding)}).stderr
    assert f"team.yaml:{line}: " in said and "as UTF-8" in said


@pytest.mark.parametrize(
    ("field", "advice"),
    [
        ("stdout", "choose among code, "),
        ("encoded", "choose among code, "),
        ("cdoe", 'did you mean "code"?'),
        ("source_code", 'did you mean "code"?'),
        ("timeout", 'did you mean "timeout_ms"?'),
        ("timeoutMs", 'did you mean "timeout_ms"?'),
    ],
)
def test_only_a_near_field_is_suggested(small, field, advice):
    assert advice in refusal(small.submit("1", **{field: "x"}), 400)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["agentctl", "deploy"], "choose among"),
        (["agentctl", "key", "rotate"], "choose among key list, key create"),
        (["agentctl", "doctor", "--verbose"], "choose among --help, --deep"),
        (["paddockd", "--daemonize"], "choose among --"),
        (["paddockd", "--lisen=127.0.0.1:7410"], "did you mean --listen?"),
    ],
)
def test_only_a_near_command_or_flag_is_suggested(words, advice):
    done = subprocess.run([BIN / words[0], *words[1:]], capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and advice in " ".join(done.stderr.split())
