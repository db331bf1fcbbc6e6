"""Opening a page in Chromium."""

import os
import subprocess
from html import unescape


def rendered(page, folder):
    """The page's document once its scripts and their timers have run."""
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", "allow-file-access-from-files", "dump-dom"]
    flags += ["virtual-time-budget=5000", f"user-data-dir={folder / 'profile'}"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), page.as_uri()]
    return unescape(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)
