import io
import itertools
import warnings

import networkx as nx
import pytest
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import fedextend as fx
from fedextend.graphs.marked import MARKS
from fedextend.plotting.layout import lay_out


@pytest.mark.parametrize("size", [1, 10, 80])
def test_boxes_do_not_overlap_and_arrows_point_right(size):
    graph = nx.convert_node_labels_to_integers(fx.datasets.random_network(size).graph)
    layout = lay_out([30 + 5 * (node % 7) for node in graph], list(graph.edges), [])
    assert len(layout.boxes) == size
    for a, b in itertools.combinations(layout.boxes.values(), 2):
        beside = a.x + a.width <= b.x or b.x + b.width <= a.x
        assert beside or abs(a.y - b.y) >= (a.height + b.height) / 2
    assert all(route[0, 0] < route[-1, 0] for route in layout.routes.values())


def test_marks_and_odd_names_are_drawn():
    edges = [("$x^", f"to {kind}", kind) for kind in MARKS]
    figure = fx.plot(edges, title="$5")
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "$x^" in [text.get_text() for text in figure.axes[0].texts]
    arrowheads_and_circles = figure.axes[0].collections[-1].get_paths()
    assert len(arrowheads_and_circles) == 8


def test_differences_from_the_truth_are_in_the_legend():
    axes = Figure().subplots()
    assert fx.plot(["ab", "cb", "ad", "ca"], ["ab", "bc", "cd"], ax=axes) is axes.figure
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [
        "right",
        "reversed",
        "extra",
        "missing",
    ]


def test_a_font_that_has_the_characters_is_used():
    # matplotlib ships this script capital in STIX, and not in its usual font.
    name, figure = "\N{MATHEMATICAL SCRIPT CAPITAL A}", Figure()
    with warnings.catch_warnings(action="error"):
        fx.plot([(name, "b")], title=name, ax=figure.subplots())
        figure.savefig(io.BytesIO())


def test_characters_that_no_font_has_are_warned_of_once():
    with pytest.warns(fx.FedExtendWarning, match=r"No installed font .* of 'a\\u0378") as raised:
        fx.plot([("a\u0378\u0379", "b\u0378")])._repr_png_()
    assert len(raised) == 1


def test_a_less_probable_edge_is_drawn_fainter():
    sites = fx.datasets.simulated_study("same", 8, 2, 40, rng=1).sites
    model = fx.FedBOSS(show_progress=False).fit(sites)
    edges = model.edges_
    sure = edges.direction_probability.where(edges.kind == "directed", edges.probability)
    assert sure.min() < 0.7 < sure.max()
    (lines,) = (c for c in fx.plot(model).axes[0].collections if isinstance(c, LineCollection))
    assert sorted(lines.get_colors()[:, 3]) == pytest.approx(sorted(0.2 + 0.8 * sure), abs=0.006)
