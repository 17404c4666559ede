"""Pages in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]
LISTEN = "<script>const errors = []; onerror = (message) => errors.push(message);</script>"
DRIVE = """<script>
(async () => { %s })().catch((error) => errors.push(String(error))).then((value) => {
  document.body.textContent = "REPORT" + JSON.stringify({ value, errors }) + "END";
});
</script>"""


def drive(page, script, folder, fragment=""):
    """What an async function's body returns in the page, which must raise no error."""
    path = folder / "page.html"
    driven = page.replace("<body>", "<body>" + LISTEN).replace("</body>", DRIVE % script)
    path.write_text(driven, encoding="utf-8")
    options = [f"--user-data-dir={folder / 'profile'}", "--virtual-time-budget=30000", "--dump-dom"]
    done = subprocess.run(
        [CHROMIUM, *FLAGS, *options, path.as_uri() + fragment],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    report = json.loads(html.unescape(re.search("<body>REPORT(.*)END", done.stdout)[1]))
    assert report["errors"] == []
    return report["value"]
