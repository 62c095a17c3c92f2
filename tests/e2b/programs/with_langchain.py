"""A scripted model fixes the task through langchain-e2b."""

from deepagents import create_deep_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_e2b import E2BSandbox
from task import BROKEN, CHECK

from e2b import Sandbox

PATH = "/home/user/maths.py"
CALLS = [
    ("write_file", {"file_path": PATH, "content": BROKEN}),
    ("execute", {"command": CHECK}),
    ("edit_file", {"file_path": PATH, "old_string": "a - b", "new_string": "a + b"}),
    ("execute", {"command": CHECK}),
    ("read_file", {"file_path": PATH}),
]


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


steps = [
    AIMessage("", tool_calls=[{"name": name, "args": arguments, "id": str(number)}])
    for number, (name, arguments) in enumerate(CALLS)
]
with Sandbox.create() as box:
    model = ScriptedModel(messages=iter([*steps, AIMessage("fixed")]))
    agent = create_deep_agent(model, backend=E2BSandbox(sandbox=box))
    messages = agent.invoke({"messages": "Fix maths.py."})["messages"]

_, before, _, after, text = [one.text for one in messages if one.type == "tool"]
assert "AssertionError" in before and "passed" in after and "a + b" in text, (before, after, text)
print(messages[-1].text)
