"""A smolagents CodeAgent whose code runs in an E2B sandbox.

pip install 'smolagents[e2b,openai]'
OPENAI_API_KEY=... python smolagents_agent.py "What is the 30th Fibonacci number?"
"""

import sys

from smolagents import CodeAgent, LogLevel, OpenAIModel

model = OpenAIModel("gpt-5-mini")
with CodeAgent([], model, executor_type="e2b", verbosity_level=LogLevel.OFF) as agent:
    print(agent.run(sys.argv[1]))
