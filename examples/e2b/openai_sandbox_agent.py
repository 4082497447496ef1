"""A SandboxAgent of the OpenAI Agents SDK, which works in /workspace of an E2B sandbox.

pip install 'openai-agents[e2b]'
OPENAI_API_KEY=... python openai_sandbox_agent.py "Which region sold most?"
"""

import sys
from pathlib import Path

from agents import RunConfig, Runner
from agents.extensions.sandbox import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.entries import LocalDir

agent = SandboxAgent(
    name="Analyst",
    instructions="Answer from the files in data/, by running Python.",
    model="gpt-5-mini",
    default_manifest=Manifest(entries={"data": LocalDir(src=Path("data"))}),
)
sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=E2BSandboxClientOptions("e2b"))
config = RunConfig(sandbox=sandbox, tracing_disabled=True)
print(Runner.run_sync(agent, sys.argv[1], run_config=config).final_output)
