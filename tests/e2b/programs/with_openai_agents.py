"""A scripted model fixes the task through the E2B sandbox of openai-agents."""

import asyncio

from agents.extensions.sandbox.e2b import E2BSandboxClient, E2BSandboxClientOptions
from agents.sandbox import Manifest, SandboxAgent, SandboxRunConfig
from agents.sandbox.capabilities import Shell
from agents.sandbox.entries import File
from agents.testing import ScriptedModel, assistant_message, function_call
from task import BROKEN, CHECK

from agents import RunConfig, Runner

COMMANDS = [CHECK, "sed -i 's/a - b/a + b/' maths.py", CHECK]


async def main():
    steps = [
        [
            function_call(
                "exec_command", {"cmd": command, "yield_time_ms": 30000}, call_id=str(number)
            )
        ]
        for number, command in enumerate(COMMANDS)
    ]
    agent = SandboxAgent(
        name="coder",
        model=ScriptedModel([*steps, [assistant_message("fixed")]]),
        capabilities=[Shell()],
        default_manifest=Manifest(entries={"maths.py": File(content=BROKEN.encode())}),
    )
    options = E2BSandboxClientOptions(sandbox_type="e2b")
    sandbox = SandboxRunConfig(client=E2BSandboxClient(), options=options)
    config = RunConfig(sandbox=sandbox, tracing_disabled=True)
    result = await Runner.run(agent, "Fix maths.py.", run_config=config)

    before, _, after = [
        one.output for one in result.new_items if one.type == "tool_call_output_item"
    ]
    assert "AssertionError" in before and "passed" in after, (before, after)
    print(result.final_output)


asyncio.run(main())
