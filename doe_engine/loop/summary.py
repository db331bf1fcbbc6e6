"""A campaign at a glance, for a notebook."""

from __future__ import annotations

from html import escape

from doe_engine.spec.settings import Settings
from doe_engine.store.status import Status


def as_html(settings: Settings, status: Status) -> str:
    """A small table, in which every name and message is escaped."""
    budget = "" if status.budget is None else f" of {status.budget:g}"
    lines = {
        "Inputs": ", ".join(settings.space.names),
        "Outputs": ", ".join(settings.outputs),
        "Sources": ", ".join(f"{name} ({runs['done']} done)" for name, runs in status.sources.items()),
        "Runs": ", ".join(f"{count} {name}" for name, count in status.counts.items() if count) or "none",
        "Cost": f"{status.spent:g}{budget}",
        "Estimated error": ", ".join(f"{name}: {error:.2g}" for name, error in status.errors.items()),
        "Stopped": status.reason,
    }
    rows = "".join(
        f'<tr><th>{label}</th><td style="text-align: left">{escape(text)}</td></tr>'
        for label, text in lines.items()
        if text
    )
    return f"<table><caption>Campaign</caption>{rows}</table>"
