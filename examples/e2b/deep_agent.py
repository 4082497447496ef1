"""A deepagents agent whose files and commands are in an E2B sandbox.

pip install deepagents langchain-e2b langchain-openai
OPENAI_API_KEY=... python deep_agent.py "Write a report on the first 1,000 primes"
"""

import sys

from deepagents import create_deep_agent
from e2b import Sandbox
from langchain_e2b import E2BSandbox

with Sandbox.create() as sandbox:
    agent = create_deep_agent("openai:gpt-5-mini", backend=E2BSandbox(sandbox=sandbox))
    result = agent.invoke({"messages": [("user", sys.argv[1])]})
print(result["messages"][-1].text)
