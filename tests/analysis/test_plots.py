import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from doe_engine import Campaign, DoeError
from doe_engine.analysis import plots

SOURCES = {"fine": {"cost": 10}, "coarse": {"cost": 1}}


@pytest.fixture(scope="module")
def cube(sampled):
    inputs = {"a": (0, 4), "idle": (0, 1), "c": {"low": 1, "high": 100, "scale": "log"}}
    return sampled(inputs, lambda a, _, c: a + np.log10(c), 30, constraints=["a + idle <= 4"])


def labelled(axes, label):
    return next(artist for artist in axes.get_children() if artist.get_label() == label)


def test_a_map_shows_the_inputs_that_matter_where_constraints_allow(cube):
    axes = plots.plot_map(cube, at={"idle": 1}, figure=Figure()).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_yscale()) == ("a", "c", "log")
    shown = axes.collections[0].get_array()
    a, log_c = np.meshgrid(np.linspace(0, 4, shown.shape[1]), np.linspace(0, 2, shown.shape[0]))
    assert np.array_equal(shown.mask, a > 3)
    assert abs(shown - a - log_c).max() < 0.05
    runs = np.column_stack([cube.runs["a"], cube.runs["c"]])
    assert np.allclose(labelled(axes, "run").get_offsets(), runs)


def test_a_slice_passes_through_the_given_point(cube):
    (axes,) = plots.plot_slices(cube.model, inputs=["c"], at={"a": 1}, figure=Figure()).axes
    c, mean = labelled(axes, "prediction").get_data()
    assert mean == pytest.approx(1 + np.log10(c), abs=0.05)


def test_validation_puts_actual_against_predicted(cube):
    axes = plots.plot_validation(cube, figure=Figure()).axes[0]
    drawn = np.concatenate([marks.get_offsets() for marks in axes.collections if "run" in marks.get_label()])
    check = cube.model.leave_one_out()
    assert sorted(map(tuple, drawn)) == sorted(zip(check.actual, check.mean, strict=True))


def test_sensitivity_ranks_the_inputs_on_a_figure_of_pyplot(cube):
    figure = plots.plot_sensitivity(cube)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["a", "c", "idle"]
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_the_error_curve_ends_at_the_present_without_pending_cost():
    campaign = Campaign({"x": (0, 3)}, surrogate="stationary")
    for _ in range(14):
        (trial,) = campaign.ask()
        campaign.tell(trial, np.sin(4 * trial.inputs["x"]))
    campaign.ask(2)
    cost, error = plots.plot_error(campaign, figure=Figure()).axes[0].lines[0].get_data()
    assert len(cost) > 2
    assert np.all(np.diff(cost) > 0)
    assert (cost[-1], error[-1]) == (14, campaign.model.error())


def test_fronts_and_trust_are_drawn_where_the_surrogate_puts_them(sampled, scripted):
    campaign = sampled({"a": (0, 8), "b": (0, 1)}, np.add, 10, sources=SOURCES, surrogate=scripted)
    (front,) = plots.plot_map(campaign, figure=Figure()).axes[0].collections[2].get_paths()
    assert front.vertices[:, 0] == pytest.approx(2)
    (crossing,) = plots.plot_slices(campaign, figure=Figure()).axes[0].collections[1].get_segments()
    assert crossing[:, 0] == pytest.approx(2, abs=0.02)
    coarse = plots.plot_trust(campaign, figure=Figure()).axes[1]
    trust = coarse.collections[0].get_array()
    assert coarse.get_title() == "trust in coarse"
    assert np.all(trust == (np.linspace(0, 8, trust.shape[1]) >= 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["a", "C"]}, "Did you mean 'c'"),
        ({"inputs": ["a"]}, "two different inputs"),
        ({"at": {"idel": 0}}, "Did you mean 'idle'"),
        ({"output": "z"}, "Unknown output"),
    ],
)
def test_a_mistaken_argument_is_named(cube, options, message):
    with pytest.raises(DoeError, match=message):
        plots.plot_map(cube, **options)
