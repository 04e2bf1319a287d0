"""Takes the README's picture from the README's example: the viewer, on the last turn, which lacked `refund`.

python scripts/picture_viewer.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from support import isolation  # noqa: E402
from support.viewer import RAINDROP, chromium, viewer, watched_page  # noqa: E402

WINDOW = {"viewport": {"width": 1280, "height": 760}, "device_scale_factor": 1.5}

if __name__ == "__main__":
    isolation.isolate_process()
    with tempfile.TemporaryDirectory() as folder:
        db = f"{folder}/traces.db"
        subprocess.run([RAINDROP, "run", "--db", db, ROOT / "examples" / "support_agent.py"], check=True)
        with viewer(db) as ui, chromium() as browser, watched_page(browser, ui.origin, **WINDOW) as page:
            page.goto(ui.url)
            page.get_by_role("table").wait_for()
            page.goto("/traces/last?tool=refund")
            page.locator(".finding.bad").wait_for()
            page.locator(".definitions").wait_for()
            page.screenshot(path=ROOT / "docs" / "images" / "viewer.png")
