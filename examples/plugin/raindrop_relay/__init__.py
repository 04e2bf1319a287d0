from raindrop.capture.bindings import binding_for
from raindrop.capture.scopes import open_run, wanted
from raindrop.capture.wrappers import scoped, tool_scope
from raindrop.factory import FrameworkIntegration
from raindrop.plugins import Integration, Seam, hookimpl


class RaindropRelay(FrameworkIntegration):
    integration = "relay"


def open_agent(call):
    binding = binding_for("relay", call.instance)
    if wanted("relay", binding):
        return open_run("relay", call.instance.name, binding, input=call["prompt"])
    return None


def open_tool(call):
    return tool_scope("relay", call["name"], call["arguments"])


INTEGRATION = Integration(
    name="relay",
    distribution="relay",
    module="relay",
    requires="1.0",
    package="raindrop-relay",
    seams=[Seam("relay", "Agent.run", scoped(open_agent)), Seam("relay", "Agent.use", scoped(open_tool))],
)


@hookimpl
def raindrop_integration():
    return INTEGRATION
