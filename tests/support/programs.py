"""Whole programs that export to the loopback collector, each in a process of its own."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

PRELUDE = """
import os, signal, sys, time
from support import isolation
sys.addaudithook(isolation._refuse_other_hosts)
import raindrop
URL = os.environ["COLLECTOR"]

def work(name):
    with raindrop.task_span(str(name)):
        return name

def wait_for_a_signal():
    # Python misses a signal that lands just before a sleep begins, until that sleep ends.
    for _ in range(2000):
        time.sleep(0.05)

def own_provider():
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(URL + "/v1/traces"), schedule_delay_millis=1e6))
    return provider
"""


class Programs:
    """Calling this runs `app.py`, made of the prelude and the given text, to its end."""

    def __init__(self, folder, collector, provider):
        self.folder = folder
        self._started = []
        path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._variables = {
            "COLLECTOR": collector.url,
            "OPENAI_BASE_URL": provider.url + "/v1",
            "PYTHONPATH": os.pathsep.join(path),
        }

    def __call__(self, program, *arguments, status=0, **variables):
        process = self.start(program, *arguments, **variables)
        stdout, stderr = process.communicate(timeout=100)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def start(self, program, *arguments, pass_fds=(), **variables):
        """`arguments` are Python's own, in place of `app.py`."""
        (self.folder / "app.py").write_text(PRELUDE + textwrap.dedent(program))
        process = subprocess.Popen(
            [sys.executable, *(arguments or ["app.py"])],
            cwd=self.folder,
            env=os.environ | self._variables | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def close(self):
        for process in self._started:
            with process, contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # A program that hangs may have children that hang too.


def names(collector):
    """What `work` was called with, for each span that has arrived."""
    return sorted(span.name.removesuffix(".task") for span in collector.spans)
