"""An agent of the OpenAI Agents SDK that runs its code in Paddock, through MCP.

pip install openai-agents
eval "$(agentctl env)"
OPENAI_API_KEY=... python openai_agent.py "What is the 30th Fibonacci number?"
"""

import asyncio
import os
import sys

from agents import Agent, RunConfig, Runner, set_default_openai_api
from agents.mcp import MCPServerStreamableHttp


async def main(question: str) -> None:
    set_default_openai_api("chat_completions")  # which local model servers speak too
    paddock = MCPServerStreamableHttp(
        {
            "url": os.environ["PADDOCK_URL"] + "/mcp",
            "headers": {"Authorization": "Bearer " + os.environ["PADDOCK_API_KEY"]},
        },
        client_session_timeout_seconds=330,  # longer than a cell may run
    )
    async with paddock:
        agent = Agent(
            name="Analyst",
            instructions="Answer by running Python. End the sandbox when you are done.",
            model="gpt-5-mini",
            mcp_servers=[paddock],
        )
        result = await Runner.run(agent, question, run_config=RunConfig(tracing_disabled=True))
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
