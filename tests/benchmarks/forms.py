"""Each form of input against its workaround, and asks under constraints: python tests/benchmarks/forms.py"""

import time

import numpy as np

from doe_engine import Campaign

SEEDS, POINTS = 5, 1000
RNG = np.random.default_rng(0)
U = RNG.random((4, POINTS))
SHEETS = [0.5, 0.6, 0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6]


def sheet(t, load):
    return np.log(1 + load / t**2) + 0.3 * np.sin(t * load / 4)


def heading(a, v):
    return v * np.exp(np.cos(np.radians(a - 20))) + 0.5 * np.sin(np.radians(2 * a))


def cooler(kind, v, h=1, n=1):
    return np.where(
        kind == "finned", np.sqrt(v) * (1 + 0.4 * n * np.tanh(h * np.sqrt(v))), v**0.8 + np.sin(2 * v)
    )


def blend(a, b, c, d, e=None):
    """It makes up a last fraction that is left out, and scales fractions that do not sum to one."""
    fractions = np.array([a, b, c, d, 1 - a - b - c - d if e is None else e])
    a, b, c, d, e = fractions / fractions.sum(axis=0)
    return np.exp(a + 2 * b * c) + np.sin(3 * d) * (1 + e) + 4 * a * e


def scatter(a, b, c):
    return np.sin(a) + a * b / 4 + np.exp(c / 2) + np.cos(b * c / 2)


def coarse(a, b, **_):
    return np.sin(6 * a) * np.cos(4 * b) + a * b


def fine(a, b, c, d):
    return coarse(a, b) * (1 + 0.3 * c) + 0.4 * d


def cooler_inputs(**when):
    fins = {"h": {"low": 0.2, "high": 1.2} | when, "n": {"low": 1, "high": 5} | when}
    return {"inputs": {"kind": {"choices": ["plain", "finned"]}, "v": (1, 4)} | fins}


def two_sources(**own):
    sources = {"fine": {}, "coarse": {"cost": 0.1} | own}
    return alike("abcd", sources=sources, surrogate={"name": "cokriging", "model": "stationary"})


def alike(names, declared=(0, 1), **arguments):
    return {"inputs": dict.fromkeys(names, declared)} | arguments


CASES = [
    (
        sheet,
        24,
        {"t": RNG.choice(SHEETS, POINTS), "load": 1 + 4 * U[0]},
        {form: {"inputs": {"t": {form: SHEETS}, "load": (1, 5)}} for form in ("values", "choices")},
    ),
    (
        heading,
        20,
        {"a": 360 * U[0], "v": 1 + U[1]},
        {
            form: {"inputs": {"a": {"low": 0, "high": 360, "periodic": form == "periodic"}, "v": (1, 2)}}
            for form in ("periodic", "a range")
        },
    ),
    (
        cooler,
        32,
        {
            "kind": RNG.choice(["plain", "finned"], POINTS),
            "v": 1 + 3 * U[0],
            "h": 0.2 + U[1],
            "n": 1 + 4 * U[2],
        },
        {"when": cooler_inputs(when="kind == 'finned'"), "always there": cooler_inputs()},
    ),
    (
        blend,
        32,
        dict(zip("abcde", RNG.dirichlet(np.ones(5), POINTS).T, strict=True)),
        {
            "an equality": alike("abcde", constraints="a + b + c + d + e == 1"),
            "scaled": alike("abcde"),
            "one left out": alike("abcd", constraints="a + b + c + d <= 1"),
        },
    ),
    (
        scatter,
        32,
        dict(zip("abc", RNG.standard_normal((3, POINTS)), strict=True)),
        {
            "normal": alike("abc", {"distribution": "normal", "mean": 0, "std": 1}),
            "±4": alike("abc", (-4, 4)),
        },
    ),
    (
        fine,
        16,
        dict(zip("abcd", U, strict=True)),
        {"inputs": two_sources(inputs=["a", "b"]), "ignored": two_sources()},
    ),
]


def error(response, X, **arguments):
    campaign = Campaign(**{"surrogate": {"name": "fronts", "searches": 2}} | arguments)
    while trials := campaign.ask(4):
        for trial in trials:
            campaign.tell(trial, (coarse if trial.source == "coarse" else response)(**trial.inputs))
    truth = response(**X)
    return np.sqrt(np.mean((campaign.predict(X).mean - truth) ** 2)) / truth.std()


def ask_seconds(names, constraints):
    """Of the first ask, the next ten, and ten after the first design."""
    campaign, seconds = Campaign(**alike(names, constraints=constraints, surrogate="stationary")), []
    for count in [1] * 11 + [55] + [1] * 10:
        start = time.process_time()
        trials = campaign.ask(count)
        seconds.append(time.process_time() - start)
        for trial in trials:
            campaign.tell(trial, np.sin(np.linspace(0, 0.7, len(names)) @ list(trial.inputs.values())))
    return seconds[0], np.mean(seconds[1:11]), np.mean(seconds[12:])


if __name__ == "__main__":
    for response, budget, X, forms in CASES:
        for form, arguments in forms.items():
            errors = [error(response, X, budget=budget, seed=seed, **arguments) for seed in range(SEEDS)]
            print(response.__name__, form, *(f"{each(errors):.2g}" for each in (np.median, min, max)))
    names = [f"x{j}" for j in range(30)]
    mixture, few = f"{' + '.join(names)} == 1", f"nonzero({', '.join(names)}) <= 5"
    for constraints in [], [mixture], [mixture.replace("==", "<=")], [mixture, few]:
        print(
            [text[-8:] for text in constraints],
            np.round(1000 * np.array(ask_seconds(names, constraints))),
            "ms",
        )
