"""A pydantic-ai agent that runs its code in Paddock, through MCP. Each argument is a turn.

pip install 'pydantic-ai-slim[mcp,openai]'
eval "$(agentctl env)"
OPENAI_API_KEY=... python pydantic_agent.py "Keep the first 1,000 primes" "What is their sum?"
"""

import os
import sys

from pydantic_ai import Agent, ModelMessage
from pydantic_ai.mcp import MCPToolset

# The name keeps the variables and files between turns and runs. Give each conversation its own.
url = os.environ["PADDOCK_URL"] + "/mcp?session=primes"
paddock = MCPToolset(url, auth=os.environ["PADDOCK_API_KEY"])
agent = Agent("openai:gpt-5-mini", instructions="Answer by running Python.", toolsets=[paddock])

history: list[ModelMessage] = []
for question in sys.argv[1:]:
    result = agent.run_sync(question, message_history=history)
    history = result.all_messages()
    print(result.output)
