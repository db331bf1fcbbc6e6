"""The campaign: ask for runs, tell their results, and predict."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from doe_engine.loop.ledger import Ledger
from doe_engine.loop.logbook import Logbook
from doe_engine.loop.summary import as_html
from doe_engine.spec.settings import Settings
from doe_engine.spec.trial import Trial
from doe_engine.store.records import ASKED, DRIVEN, Records

if TYPE_CHECKING:
    from doe_engine.loop.explanation import Explanation
    from doe_engine.loop.model import Model
    from doe_engine.loop.planning import Planning
    from doe_engine.loop.prediction import Prediction

StorePath = str | os.PathLike[str]


class Campaign(Logbook):
    """A study of one simulator, and of any cheaper sources that resemble it.

    Args:
        inputs: By name, `(low, high)` or a dict such as `{"choices": ["a", "b"]}`; see docs/inputs.md.
        outputs: Names, or by name a dict with `scale`, `learn`, `unit`, and `gradient`, `axes` or `formula`.
            By default "y".
        sources: By name, a dict with `cost` and `outputs`. By default one source of cost 1.
        target: The source to learn. By default the first.
        surrogate: A name, a dict with `name` and options, or a plugin.
        criterion: The same, for the choice of runs.
        budget: The most to spend, in the units of the costs.
        seed: The same seed and the same results give the same trials.
        store: A zarr folder to keep the runs in. An existing one is resumed.
        constraints: Conditions on the inputs, such as "vin <= supply - 0.2".
        candidates: A CSV file or named columns, whose rows are the only points to ask for.
        stop: `{"error": e}` ends the campaign once the estimated relative error is below e.
        goal: What the runs are for, such as `{"learn": ["lift"]}`. By default, to learn every output.
        title: The heading of the report. By default, the name of the store.
        plugins: Plugin classes, or objects with hooks, beside the installed ones.

    Threads may share a campaign, and processes may share its store.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | Mapping[str, Any] | None = None,
        *,
        sources: Mapping[str, Any] | None = None,
        target: str | None = None,
        surrogate: Any = "auto",
        criterion: Any = "auto",
        budget: float | None = None,
        seed: int = 0,
        store: StorePath | None = None,
        constraints: Sequence[str] = (),
        candidates: Any = None,
        stop: Mapping[str, float] | None = None,
        goal: Mapping[str, Any] | None = None,
        title: str | None = None,
        plugins: Iterable[object] = (),
    ) -> None:
        self._attach(store, plugins, create=True)
        self._declare(
            inputs=inputs,
            outputs=outputs,
            sources=sources,
            target=target,
            surrogate=surrogate,
            criterion=criterion,
            budget=budget,
            seed=seed,
            constraints=constraints,
            candidates=candidates,
            stop=stop,
            goal=goal,
            title=title,
        )

    @classmethod
    def open(cls, store: StorePath, *, plugins: Iterable[object] = (), **changes: Any) -> Campaign:
        """Go on with a stored campaign. `changes` replace its arguments, and are stored."""
        campaign = cls.__new__(cls)
        campaign._attach(os.fspath(store), plugins, create=False)
        settings = campaign.settings
        if changes:
            stored = settings.dump()
            if settings.target not in (changes.get("sources") or settings.sources):
                del stored["target"]
            campaign._declare(**stored | changes)
        return campaign

    def ask(self, n: int = 1, sources: Sequence[str] | None = None, *, driven: bool = False) -> list[Trial]:
        """Up to n runs, of the given sources or of any, queued ones first. If none, `reason` says why.

        `driven` marks them as those of a `run`, so that a later `run` takes them over.
        """
        return self._planning.ask(n, sources, DRIVEN if driven else ASKED)

    def run(self, simulators: Any, client: Any = None, **options: Any) -> None:
        """Ask and tell on dask until the campaign ends. Give one function, or a dict of them by source."""
        from doe_engine.run import drive

        drive(self, simulators, client=client, **options)

    @property
    def done(self) -> bool:
        """Whether the campaign has finished. It has not while a trial is pending."""
        return self._planning.standing().done

    @property
    def reason(self) -> str | None:
        """Why `ask` gives nothing."""
        return self._planning.standing().reason

    @property
    def accurate(self) -> bool:
        """Whether the error that `stop` asks for has been reached."""
        return self._planning.accurate()

    @property
    def model(self) -> Model:
        """The model of the results so far. Later results do not change it."""
        return self._planning.model()

    def predict(self, X: Any, output: str | None = None) -> Prediction:
        """The target's output at X, with its uncertainty."""
        return self.model.predict(X, output)

    def gradient(self, X: Any, output: str | None = None) -> Prediction:
        """The derivatives of the target's output by each input at X, with their uncertainty."""
        return self.model.gradient(X, output)

    def explain(self, output: str | None = None) -> Explanation:
        """What was learnt: the model, its error, its fronts, and what each source gave."""
        return self.model.explain(output)

    def assess(self) -> dict[str, float]:
        """Estimate each output's error from all results so far, and keep that for `status`."""
        return self._planning.assess()

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.counts.items())
        return f"<Campaign in {self.store or 'memory'}: {counts}>"

    def _repr_html_(self) -> str:
        return as_html(self.settings, self.status)

    def _attach(self, store: StorePath | None, plugins: Iterable[object], *, create: bool) -> None:
        self._plugins = tuple(plugins)
        if store is None:
            self._ledger = Ledger(Records())
        else:
            from doe_engine.store.disk import DiskRecords  # A campaign in memory needs no zarr.

            self._ledger = Ledger(DiskRecords(store, create=create))

    def _declare(self, **arguments: Any) -> None:
        settings = self._planning.resolve(Settings.parse(arguments))
        with self._ledger.current() as ledger:
            ledger.declare(settings, target_named=arguments.get("target") is not None)

    @cached_property
    def _planning(self) -> Planning:
        from doe_engine.loop.planning import Planning  # Telling and exporting need no scipy and no plugin.

        return Planning(self._ledger, self._plugins)
