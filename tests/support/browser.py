"""Headless Chromium on local files."""

import html
import json
import os
import re
import subprocess
import tempfile

from support import needs

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
# A frame gives an exact width, and lets a script measure a page that allows none of its own.
HARNESS = """<!doctype html><meta charset="utf-8"><body style="margin:0"><pre id="found"></pre>
{frames}<script>onload = () => found.textContent = JSON.stringify(
  Array.from(frames, window => ({script})(window.document, window)))</script>"""


def chromium(page, *options):
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS.split(), *["--no-sandbox"] * as_root, f"--user-data-dir={profile}"]
        command = [needs.program("chromium"), *flags, *options, page.as_uri()]
        return subprocess.run(command, check=True, capture_output=True, timeout=240).stdout.decode()


def measure(folder, views, script):
    """What `script`, a function of a document and its window, gives for each page and size."""
    frames = "".join(
        f'<iframe width="{width}" height="{height}" srcdoc="{html.escape(page)}"></iframe>'
        for page, (width, height) in views
    )
    harness = folder / "harness.html"
    harness.write_text(HARNESS.format(frames=frames, script=script), encoding="utf-8")
    dumped = chromium(harness, "--dump-dom", "--hide-scrollbars")
    return json.loads(html.unescape(re.search('<pre id="found">(.*?)</pre>', dumped, re.S)[1]))
