"""Draws example.png, the README's picture: python docs/example.py"""

from pathlib import Path

from matplotlib.figure import Figure

from bayesreg import RobustRegressor
from bayesreg.datasets import load_river

river = load_river()
report = RobustRegressor().fit(river[["time"]], river["conductance"]).report()
figure = Figure(figsize=(10, 4.8), layout="constrained")
ax = report.plot(figure.add_subplot())
ax.set_ylabel("Conductance (µS/cm)")
ax.set_xlabel("Logan River at Mendon, Utah, every 15 minutes")


def note(text, row, shift):
    place = river["time"][row], max(river["conductance"][row], ax.get_ylim()[0] + 3)
    ax.annotate(text, place, shift, textcoords="offset points", arrowprops={"arrowstyle": "-", "shrinkB": 5})


stuck = report.suspects.query("fault == 'stuck'")
for (value, rows), shift in zip(stuck["observed"].value_counts().items(), [(-40, -60), (20, 25)], strict=False):
    note(
        f"stuck at {value:g} for {rows / 4:.0f} hours",
        int(stuck["position"][stuck["observed"] == value].median()),
        shift,
    )
note("a real peak, not flagged", river["conductance"][river["time"].dt.day == 22].idxmax(), (25, 25))
figure.savefig(Path(__file__).with_suffix(".png"), dpi=130)
