import json
import os

from support import frameworks
from support.scripted_server import MARKS, TOOLS

framework, url = frameworks.load(os.environ["FRAMEWORK"]), os.environ["OPENAI_BASE_URL"]
server = json.loads(os.environ.get("MCP_SERVER", "null"))
agent = framework.with_mcp(url, TOOLS, server) if server else framework.build(url, TOOLS, **MARKS)
