"""What a model is shown of a cell, through MCP and through the agent."""

import base64
import io

import pytest
from model_server import Reply
from PIL import Image

TALL = "import matplotlib.pyplot as plt\nplt.figure(figsize=(8, 110)); plt.plot([1, 2]); "
NOISE = (
    "import os; from PIL import Image\n"
    "def noise(side): return Image.frombytes('RGB', (side, side), os.urandom(3 * side * side))\n"
)
SCREENS = {
    r"\x1b[1;31mred\x1b[0m \x1b]8;;file:///a\x1b\\link\x1b]8;;\a": "red link",
    r"10%\r100%\r\nnext": "100%\nnext",
    r"東京 long state\r大阪\x1b[K": "大阪",
    r"a 1\nb 1\n\x1b[2Aa 2\n\x1b[2Kb 2": "a 2\nb 2",
    r"spin |\b/\b-": "spin -",
    r"\x1b[999999C\x1b[99Ax\x1b[": "x",
    r"\x1b[0m" + "w" * 3000 + r"\n1" * 100: "w" * 3000 + "\n1" * 100,
}
PROGRESS = "from tqdm import tqdm\nfor _ in tqdm(range(400), mininterval=0, colour='green'): pass"


def size_of(picture):
    return Image.open(io.BytesIO(picture)).size


def call(session, tool, **arguments):
    """A tool's text and pictures. Every result must fit 1 MB."""
    params = {"name": tool, "arguments": {"sandbox": session.id, **arguments}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    response = session.http.post("/mcp", json=body)
    assert len(response.content) <= 1_000_000 or arguments.get("full_size")
    blocks = response.json()["result"]["content"]
    text = "\n".join(block.get("text", block["type"]) for block in blocks)
    return text, [base64.b64decode(block["data"]) for block in blocks if "data" in block]


@pytest.mark.parametrize("door", ["mcp", "agent"])
def test_terminal_output_is_shown_in_its_last_state(door, request):
    cells = [PROGRESS, *(f"print('{written}')" for written in SCREENS)]
    if door == "mcp":
        session = request.getfixturevalue("small")
        bar, *shown = [call(session, "run_python_code", code=code)[0] for code in cells]
    else:
        user = request.getfixturevalue("user")
        user.ask([Reply(calls=[("run_python_code", {"code": c}) for c in cells]), Reply("Done.")])
        bar, *shown = user.last_request.results
    assert bar.count("/400") == 1 and "400/400" in bar and not set(bar) & {"\r", "\x1b"}
    assert [text.rstrip("\n") for text in shown] == list(SCREENS.values())


def test_mcp_scales_a_tall_chart_and_leaves_its_file(session):
    text, (picture,) = call(session, "run_python_code", code=TALL + "plt.savefig('c.png')")
    assert size_of(picture)[1] == 2000 and "shown as a copy of" in text
    assert size_of(session.get("c.png")) == (800, 11000)
    assert size_of(call(session, "read_file", path="c.png")[1][0])[1] == 2000
    assert call(session, "read_file", path="c.png", full_size=True)[1] == [session.get("c.png")]


def test_the_agent_scales_a_tall_chart_and_saves_it_whole(user):
    user.policy = None
    cells = [TALL, TALL + "plt.savefig('c.png'); plt.close()"]
    user.ask([Reply(calls=[("run_python_code", {"code": code}) for code in cells]), Reply("Done.")])
    assert [size_of(picture)[1] for picture in user.last_request.images] == [2000, 2000]
    saved = [size_of(path.read_bytes())[1] for path in user.folder.glob("images/*")]
    assert len(saved) == 2 and min(saved) > 8000


def test_the_agent_is_told_which_charts_it_does_not_get(user):
    cells = ["for n in range(7): display(noise(4))", "for n in range(9): noise(4).save(f'{n}.png')"]
    calls = [("run_python_code", {"code": NOISE + code}) for code in cells]
    user.ask([Reply(calls=calls), Reply("Done.")])
    shown, saved = user.last_request.results
    assert shown.count("only a cell's first 6") == 1 and "1 more PNG files" in saved


def test_mcp_results_fit_in_a_megabyte(small):
    _, pictures = call(
        small, "run_python_code", code=NOISE + "for _ in 'abcde': display(noise(500))"
    )
    assert len(pictures) == 5
    text, pictures = call(small, "run_python_code", code="for _ in range(18): display(noise(4))")
    assert len(pictures) == 16 and "2 not shown" in text

    small.run(
        "noise(700).save('a.png'); noise(1300).save('b.png'); noise(2100).save('c.jpg')\n"
        "open('blob', 'wb').write(os.urandom(900_000)); open('text', 'w').write('\\1' * 250_000)"
    )
    for path in ("a.png", "b.png", "c.jpg"):
        (picture,) = call(small, "read_file", path=path)[1]
        assert 300 < max(size_of(picture)) <= 2000
    for path in ("blob", "text"):
        assert "full_size" in call(small, "read_file", path=path)[0]
    assert call(small, "read_file", path="blob", full_size=True)[0] == "resource"


def test_mcp_says_how_many_files_it_does_not_name(small):
    write = "for n in range({}): open(str(n), 'w').write('x')"
    assert "[and 50 more files]" in call(small, "run_python_code", code=write.format(150))[0]
    assert "too many files" in call(small, "run_python_code", code=write.format(1001))[0]
    assert "[and 502 more;" in call(small, "list_files")[0]
