"""A LangChain data-analysis agent on the stock E2B SDK.

pip install e2b-code-interpreter langchain langchain-google-genai
GEMINI_API_KEY=... python langchain_agent.py "Chart revenue by region" "And by month?"

It reads ./data, and saves charts in ./images.
"""

import base64
import sys
import time
from pathlib import Path

from e2b_code_interpreter import Sandbox
from langchain.agents import create_agent
from langchain.agents.middleware import FilesystemFileSearchMiddleware
from langchain.tools import BaseTool, tool
from langchain_google_genai import ChatGoogleGenerativeAI
from langgraph.checkpoint.memory import InMemorySaver

DATA = Path("data").resolve()
IMAGES = Path("images")
INSTRUCTIONS = """You analyse the user's data files. Find a file with glob_search, upload it, look
at its shape and first rows, then work in small steps. Chart only when asked, with a title and
labels. State no number that your code did not print."""


def sandbox_tools(sandbox: Sandbox) -> list[BaseTool]:
    @tool
    def upload_file(local_file_name: str) -> str:
        """Copy a file that glob_search found into the sandbox, and return its path there."""
        source = (DATA / local_file_name.lstrip("/")).resolve()
        if not source.is_relative_to(DATA) or not source.is_file():
            return f"Error: the data folder has no file {local_file_name}"
        with source.open("rb") as contents:
            written = sandbox.files.write(f"data/{source.relative_to(DATA).as_posix()}", contents)
        return f"Sandbox path: {written.path}"

    @tool
    def run_python_code(code: str) -> str:
        """Run Python as a notebook cell. Variables are kept, and charts are saved for the user."""
        execution = sandbox.run_code(code)
        lines = ["".join(execution.logs.stdout + execution.logs.stderr)]
        for result in execution.results:
            if result.png:
                IMAGES.mkdir(exist_ok=True)
                chart = IMAGES / f"{time.time_ns()}_chart.png"
                chart.write_bytes(base64.b64decode(result.png))
                lines.append(f"Chart saved as {chart}")
            elif result.text:
                lines.append(result.text)
        if execution.error:
            lines.append(execution.error.traceback)
        return "\n".join(lines).strip() or "The cell ran, and printed nothing."

    return [upload_file, run_python_code]


def main(questions: list[str]) -> None:
    with Sandbox.create(timeout=40 * 60) as sandbox:
        agent = create_agent(
            ChatGoogleGenerativeAI(model="gemini-3-flash-preview"),
            tools=sandbox_tools(sandbox),
            system_prompt=INSTRUCTIONS,
            middleware=[FilesystemFileSearchMiddleware(root_path=str(DATA), max_file_size_mb=1000)],
            checkpointer=InMemorySaver(),
        )
        for question in questions:
            state = agent.invoke(
                {"messages": [{"role": "user", "content": question}]},
                {"configurable": {"thread_id": "analysis"}},
            )
            print(state["messages"][-1].text)


if __name__ == "__main__":
    main(sys.argv[1:])
