import os

from support import frameworks
from support.scripted_server import MARKS, TOOLS

agent = frameworks.load(os.environ["FRAMEWORK"]).build(os.environ["OPENAI_BASE_URL"], TOOLS, **MARKS)
