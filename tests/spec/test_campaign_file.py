import pytest

from doe_engine import Campaign, DoeError
from doe_engine.spec.document import store_of
from doe_engine.spec.file import read_campaign

TEXT = r"""# An inverter
inputs:
  vin: [0, 2.5]
  width: {low: 5e-1, high: 8, scale: log}
  doped: {choices: [yes, no]}
outputs: [vout]
simulator:
  command: [spice, --model, 3.10, 007]
  read: {vout: 'v\(out\) = (\S+)'}
  timeout: 60
budget: 80
cluster: {workers: 2}
surrogate: stationary
constraints:
  - vin <= 2
  - vin < width
"""


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
        return read_campaign(tmp_path / "study.yaml")

    return read


def test_a_file_gives_a_campaign_and_its_simulator(read, tmp_path):
    file = read(TEXT)
    assert file.simulators["simulator"].command == ["spice", "--model", "3.10", "007"]
    assert file.clusters["simulator"].workers == 2
    assert file.settings.space.inputs["doped"].choices == ("yes", "no")
    assert file.settings.space.inputs["width"].low == 0.5
    assert not file.store.exists()
    assert Campaign(**file.arguments).store == tmp_path / "study.zarr" == store_of(file.path)
    assert store_of(file.store) == file.store
    assert "spice" not in (file.store / "zarr.json").read_text()


@pytest.mark.parametrize("text", ["\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace(": ", ":\u00a0")])
def test_a_file_from_another_editor_reads_the_same(read, text):
    assert read(text).arguments == read(TEXT).arguments


def test_paths_are_relative_to_the_file(read, tmp_path):
    (tmp_path / "points.csv").write_text("x\n0.25\n0.75\n")
    file = read("inputs: {x: [0, 1]}\ncandidates: points.csv\nstore: out/a.zarr\n")
    assert file.arguments["candidates"] == {"x": [0.25, 0.75]}
    assert file.store == tmp_path / "out" / "a.zarr"


def test_the_top_simulator_is_the_targets_and_the_top_cluster_is_shared(read):
    file = read("""
inputs: {x: [0, 1]}
simulator: {python: "m.py:fine"}
cluster: {workers: 2}
sources:
  fine: {cost: 9}
  coarse: &coarse
    simulator: {python: "m.py:coarse"}
    cluster: {workers: 1}
  twin: {<<: *coarse, cost: 2}
  archive:
""")
    functions = {name: simulator.python for name, simulator in file.simulators.items()}
    assert functions == {"fine": "m.py:fine", "coarse": "m.py:coarse", "twin": "m.py:coarse"}
    assert [cluster.workers for cluster in file.clusters.values()] == [2, 1, 1, 2]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[0, 2.5]", "[2.5, 0]", "line 3: inputs.vin: .*lower one first"),
        ("[0, 2.5]", "(0, 2.5)", r"line 3: .*Give \[low, high\]"),
        ("scale: log", "scael: log", "line 4: .*Did you mean 'scale'"),
        ("budget", "Budget", "line 11: .*Did you mean 'budget'"),
        ("simulator", "simulater", "line 7: .*Did you mean 'simulator'"),
        ("80", "lots", "line 11: budget: .*not 'lots'"),
        ("timeout: 60", "timeout: -1", "line 10: simulator.timeout: .*greater than 0"),
        ("timeout: 60", "time_out: 60", "line 10: .*Did you mean 'timeout'"),
        ("vin < width", "vin < wdith", "line 16: .*Did you mean 'width'"),
        ("  doped", "  vin", "line 5: The key 'vin' is given twice"),
        ("  timeout", "\ttimeout", "line 10: .*not tabs"),
        (r"'v\(out\) = (\S+)'", r'"v\(out\) = (\S+)"', "line 9: .*single quotes"),
        ("[vout]", "[vout", "line 7: .*from line 6"),
        ("budget: 80", "store: 80", "line 11: store: Give a path"),
        ("budget: 80", "budget: !!python/name:math.pi", "line 11: This is not valid YAML"),
        ("budget: 80", "budget: &b [*b]", "line 11: The alias"),
        ("budget: 80", "budget: " + "[" * 5000, "line 11: .*deeper than 20"),
        ("budget: 80", "#" * 300_000, "larger than the limit"),
        (TEXT, "", "line 1: A campaign file holds keys"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_gives_its_line_and_the_fix(read, old, new, message):
    with pytest.raises(DoeError, match=f"study.yaml.*{message}"):
        read(TEXT.replace(old, new))


@pytest.mark.parametrize(("copies", "message"), [(9, "over 50,000 values"), (1, "deeper than 20")])
def test_aliases_count_as_what_they_stand_for(read, copies, message):
    levels = [f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * copies)}]" for level in range(1, 40)]
    with pytest.raises(DoeError, match=message):
        read("\n".join(["a0: &a0 [x]", *levels]))


def test_another_encoding_is_named(read):
    with pytest.raises(DoeError, match=r"line 1: .*Save the file as UTF-8"):
        read("# café\n" + TEXT, "latin-1")


def test_an_unknown_plugin_and_a_refused_resume_get_their_lines(read):
    Campaign(**read(TEXT).arguments).ask()
    for old, new, message in [
        ("stationary", "magic", "line 13: .*stationary"),
        ("doped", "pure", "line 2: "),
    ]:
        file = read(TEXT.replace(old, new))
        with pytest.raises(DoeError, match=message), file.located():
            Campaign(**file.arguments)
