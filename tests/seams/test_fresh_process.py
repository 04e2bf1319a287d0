"""What needs a process in which nothing is patched yet."""

import json
import subprocess
import sys
from importlib.metadata import version

from support.contract import on_the_wire
from support.data import ROOT

PRELUDE = """
import json, logging, sys
sys.path.insert(0, sys.argv[2])
from support import sdks
senders = [each(sys.argv[1]) for each in sdks.EACH]
def send_all():
    for send in senders:
        send([sdks.function()])
"""


def run(provider, code):
    command = [sys.executable, "-c", PRELUDE + code, provider.url, str(ROOT / "tests")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_clients_built_before_set_up_are_captured_and_send_what_they_did_unpatched(provider):
    done = run(
        provider,
        """
send_all()
import raindrop.testing
with raindrop.testing.capture() as calls:
    send_all()
print(json.dumps([call.tool_names for call in calls]))
""",
    )
    assert (json.loads(done.stdout), done.stderr) == ([["f"]] * 4, "")
    assert on_the_wire(provider.requests[4:]) == on_the_wire(provider.requests[:4])


def test_a_moved_private_name_gives_one_warning_and_a_line_in_doctor(provider):
    done = run(
        provider,
        """
import openai._base_client as base
del base.AsyncAPIClient.request, base.AsyncAPIClient._process_response
import raindrop.testing
with raindrop.testing.capture() as calls:
    send_all()
print(len(calls), "calls")
from raindrop import plugins
wanted = [each for each in plugins.integrations() if each.name in ("openai", "anthropic")]
plugins.integrations = lambda: wanted  # the others would import every framework
from importlib.metadata import entry_points
sys.argv = ["raindrop", "doctor"]
try:
    entry_points(group="console_scripts")["raindrop"].load()()
except SystemExit:
    pass
""",
    )
    [warning] = [line for line in done.stderr.splitlines() if line.startswith("raindrop: openai")]
    assert f"openai {version('openai')} has no" in warning
    assert done.stdout.startswith("4 calls")
    assert "AsyncAPIClient.request is missing" in " ".join(done.stdout.split())
