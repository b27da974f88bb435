"""Line charts on a logarithmic scale, as SVG files under build/."""

from matplotlib import rc_context, ticker
from matplotlib.figure import Figure

from bench.harness import BUILD, Run

# For each panel's title, each side's points.
Panels = dict[str, dict[str, list[tuple[float, float]]]]

STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "upwell",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def draw(run: Run, name: str, panels: Panels, x_label: str, y_label: str) -> None:
    path = BUILD / "bench-charts" / f"{name}.svg"
    path.parent.mkdir(exist_ok=True)
    with rc_context(STYLE):
        figure = Figure((9, 3), layout="constrained")
        (row,) = figure.subplots(1, len(panels), sharey=True, squeeze=False)
        for axes, (title, sides) in zip(row, panels.items(), strict=True):
            for side, points in sides.items():
                axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=side)
            axes.set(title=title, xlabel=x_label, yscale="log")
            axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
            axes.grid(alpha=0.3)
        row[0].set_ylabel(y_label)
        figure.legend(*row[0].get_legend_handles_labels(), loc="outside right center")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
    run.note("chart", str(path.relative_to(BUILD.parent)))
